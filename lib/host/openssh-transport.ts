// The transport of the system's OpenSSH client.
import { rmSync } from "node:fs";
import { createBastionLostError, dialBastion } from "./dial-errors.ts";
import { HostError } from "./errors.ts";
import type { HostKeyPolicy } from "./known-hosts.ts";
import {
  getKnownHostsLookup,
  listDestinationArgs,
  parseLastJump,
  resolveOptions,
  type OpenSshOptions,
  type OpenSshTarget,
} from "./openssh-config.ts";
import {
  createAskpassEnvironment,
  IDENTITY_FILE,
  listCredentialArgs,
  listHostKeyArgs,
  readPresentedKey,
} from "./openssh-credentials.ts";
import { classifyDialFailure } from "./openssh-failure.ts";
import { OpenSshMaster, toOptionArgs } from "./openssh-master.ts";
import type { SshTarget } from "./ssh-config.ts";
import { DEFAULT_DIAL_TIMEOUT_SECONDS, RESPONSE_TIMEOUT_MS, type Transport } from "./ssh-transport.ts";

/** Long enough to touch a hardware key or to enter its PIN. */
const AUTHENTICATION_TIMEOUT_SECONDS = 60;

interface OpenSshConnection {
  master: OpenSshMaster;
  user: string;
  hostKey?: string;
  bastion?: OpenSshConnection & { host: string };
}

function closeConnection({ master, bastion }: Pick<OpenSshConnection, "master" | "bastion">): void {
  master.close();
  if (bastion) closeConnection(bastion);
}

/**
 * Connects to `ssh.proxy`, or to the last host of a `ProxyJump`. Only a connection of the library's own shows whether it is
 * the host that does not answer, and not a hop before it.
 */
async function connectLastBastion(
  target: OpenSshTarget,
  { proxyjump }: OpenSshOptions,
  policy: HostKeyPolicy,
): Promise<OpenSshConnection["bastion"]> {
  const { proxy, configFile, perDialTimeout } = target.ssh;
  return dialBastion(target, async (name) => {
    if (proxy) {
      const bastion = { name, ssh: { ...proxy, configFile } };
      return { ...(await connectMaster(bastion, await resolveOptions(bastion), policy)), host: proxy.host };
    }
    if (!proxyjump) return undefined;
    const { ssh, earlierJumps } = parseLastJump(proxyjump, target.ssh);
    const jump = { name, ssh: { ...ssh, perDialTimeout }, earlierJumps };
    const options = await resolveOptions(jump);
    // A connection that the user shares may have needed a second factor, so `ssh` is left to reuse it.
    return options.controlpath ? undefined : { ...(await connectMaster(jump, options)), host: ssh.host };
  });
}

/** Without `policy`, the host is a jump host, whose key `ssh` verifies by its own configuration. */
async function connectMaster(
  target: OpenSshTarget,
  options: OpenSshOptions,
  policy?: HostKeyPolicy,
): Promise<OpenSshConnection> {
  const timeoutSeconds = target.ssh.perDialTimeout ?? (Number(options.connecttimeout) || DEFAULT_DIAL_TIMEOUT_SECONDS);
  const knownKeys = policy?.(target.ssh, getKnownHostsLookup(options));
  const bastion = policy && (await connectLastBastion(target, options, policy));
  const master = new OpenSshMaster();
  try {
    const args = [
      ...toOptionArgs({
        ConnectTimeout: Math.ceil(timeoutSeconds),
        // OpenSSH before 8.7 does not have this option.
        ForkAfterAuthentication: options.forkafterauthentication && "no",
        ...(bastion && { ProxyCommand: bastion.master.renderProxyCommand(), ProxyUseFdpass: "no" }),
      }),
      ...(knownKeys ? listHostKeyArgs(master, options, knownKeys) : []),
      ...listCredentialArgs(master, target),
      ...listDestinationArgs(target),
    ];
    const environment = createAskpassEnvironment(master, target.ssh, options);
    const isConnected = await master.start(args, environment, (timeoutSeconds + AUTHENTICATION_TIMEOUT_SECONDS) * 1000);
    rmSync(master.getPath(IDENTITY_FILE), { force: true });
    const hostKey = readPresentedKey(master);
    if (isConnected && knownKeys && !hostKey) throw new HostError(target, "ssh did not report a host key", "client");
    if (isConnected) return { master, user: options.user!, hostKey, bastion };

    // The logs are read first, because the request to the bastion can reuse the number of the channel that failed.
    const error = classifyDialFailure({
      target,
      options,
      log: master.readLog(),
      stderr: master.stderr,
      hostKey,
      bastion: bastion && { host: bastion.host, log: bastion.master.readLog() },
    });
    const isBastionLost = bastion && !(await bastion.master.isResponding(RESPONSE_TIMEOUT_MS));
    throw isBastionLost ? createBastionLostError(target, bastion.host) : error;
  } catch (error) {
    closeConnection({ master, bastion });
    throw error;
  }
}

export async function connectTransport(target: SshTarget, policy: HostKeyPolicy): Promise<Transport> {
  const connection = await connectMaster(target, await resolveOptions(target), policy);
  const { master, user, hostKey, bastion } = connection;
  const { proxy } = target.ssh;
  return {
    ssh: { ...target.ssh, hostKey, ...(proxy && { proxy: { ...proxy, hostKey: bastion!.hostKey } }) },
    user,
    openSession: (command) => master.openSession(command),
    // `ssh -W` does not report when it has connected, or why it has not, and costs a process as a relay does.
    forward: async () => undefined,
    isResponding: (timeoutMs) => master.isResponding(timeoutMs),
    close: () => closeConnection(connection),
  };
}
