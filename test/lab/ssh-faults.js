// Ways in which a host becomes unusable over SSH. Each applies the fault, and returns a function that reverts it.
import { bootHosts, runLab, runOnConsole } from "./lab.js";

const createFault = (applyCommand, revertCommand) => async (host) => {
  await runOnConsole(host, applyCommand);
  return () => runOnConsole(host, revertCommand);
};

/** Without `reset-failed`, several restarts in a row reach systemd's start limit. */
const RESTART_SSHD = "systemctl reset-failed ssh; systemctl restart ssh";
const FORWARDING_CONFIG = "/etc/ssh/sshd_config.d/forwarding.conf";

export const rejectLogins = createFault("mv /root/.ssh /root/.ssh-disabled", "mv /root/.ssh-disabled /root/.ssh");
export const stopSshd = createFault("systemctl stop ssh", RESTART_SSHD);
export const changeHostKey = createFault(
  `cd /etc/ssh; mkdir -p old; mv ssh_host_* old; ssh-keygen -q -t ed25519 -N '' -f ssh_host_ed25519_key; ${RESTART_SSHD}`,
  `cd /etc/ssh; rm ssh_host_*; mv old/* .; ${RESTART_SSHD}`,
);
export const disableTcpForwarding = createFault(
  `echo 'AllowTcpForwarding no' >${FORWARDING_CONFIG}; ${RESTART_SSHD}`,
  `rm ${FORWARDING_CONFIG}; ${RESTART_SSHD}`,
);

export async function powerOff(host) {
  await runLab("kill", host);
  return () => bootHosts([host]);
}

/** Runs `work` while `host` has the fault, and returns its result. */
export async function runWithFault(applyFault, host, work) {
  const revertFault = await applyFault(host);
  try {
    return await work();
  } finally {
    await revertFault();
  }
}
