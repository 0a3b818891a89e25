// A company's network: two jump hosts, certificates, a hardened sshd, and no route from Pulumi's machine to the nodes.
import assert from "node:assert/strict";
import fs from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { assertNodes, renderWorkload } from "../lab/checks.js";
import { assertHostReset } from "../lab/invariants.js";
import { bootHosts, getAddress, getOutput, ROOT, runOnConsole, startInLab, startProcess } from "../lab/lab.js";
import { setUpScenario } from "../lab/scenario.js";
import { DESTROY, UP } from "../lab/stack.js";

const NODES = ["cp1", "w1"];
const JUMP_HOSTS = ["e1", "e2"];
const [FIRST_JUMP, LAST_JUMP] = JUMP_HOSTS.map(getAddress);
const HOST_KEY_PATH = "/etc/ssh/ssh_host_ed25519_key";

const stack = setUpScenario(NODES, {}, { shouldDeploy: false, initialize: prepareNetwork });
/** The lab's own key, which only root accepts. */
let rootKey;

const runSshKeygen = (...args) => getOutput(startProcess("ssh-keygen", ["-q", ...args], { cwd: stack.directory }));
const readStackFile = (name) => fs.readFileSync(stack.getPath(name), "utf8").trim();

/** With "add", Pulumi's machine can no longer reach `port` of `host`. */
const changeBlockRule = (action, host, port) =>
  getOutput(startInLab(`ip rule ${action} to ${getAddress(host)} ipproto tcp dport ${port} prohibit`.split(" ")));

const configureSshd = (host, ...lines) =>
  runOnConsole(
    host,
    `echo '${lines.join("\n")}' >>/etc/ssh/sshd_config.d/company.conf; systemctl reset-failed ssh; systemctl restart ssh`,
  );

/** Makes `host` present a host certificate, and accept "ops" only with a user certificate. */
async function installCertificates(host) {
  fs.writeFileSync(stack.getPath(`${host}.pub`), await runOnConsole(host, `cat ${HOST_KEY_PATH}.pub`));
  await runSshKeygen("-s", "ca", "-h", "-I", host, "-n", getAddress(host), `${host}.pub`);
  await runOnConsole(
    host,
    `echo '${readStackFile("ca.pub")}' >/etc/ssh/ca.pub; rm /home/ops/.ssh/authorized_keys
    echo '${readStackFile(`${host}-cert.pub`)}' >${HOST_KEY_PATH}-cert.pub`,
  );
  await configureSshd(host, "TrustedUserCAKeys /etc/ssh/ca.pub", `HostCertificate ${HOST_KEY_PATH}-cert.pub`);
}

async function prepareNetwork() {
  await bootHosts(JUMP_HOSTS);
  for (const name of ["ca", "user"]) await runSshKeygen("-t", "ed25519", "-N", "", "-f", name);
  await runSshKeygen("-s", "ca", "-I", "operator", "-n", "ops", "user.pub");
  await Promise.all([...NODES, ...JUMP_HOSTS].map(installCertificates));
  await Promise.all(NODES.map((host) => configureSshd(host, "DisableForwarding yes", "MaxSessions 2")));
  await runOnConsole("w1", "echo 'Defaults requiretty' >/etc/sudoers.d/requiretty");
  for (const host of [...NODES, "e2"]) await changeBlockRule("add", host, 22);
  await changeBlockRule("add", "cp1", 6443);
  fs.writeFileSync(stack.getPath("known_hosts"), `@cert-authority 10.77.0.* ${readStackFile("ca.pub")}\n`);
  fs.writeFileSync(
    stack.getPath("ssh_config"),
    `Host 10.77.0.* !${FIRST_JUMP} !${LAST_JUMP}
      ProxyJump ${FIRST_JUMP},${LAST_JUMP}
    Host *
      User ops
      IdentityFile ${stack.getPath("user")}
      UserKnownHostsFile ${stack.getPath("known_hosts")}
      StrictHostKeyChecking yes\n`,
  );
  rootKey = stack.args.ssh.privateKey;
  stack.args.ssh = { transport: "openssh", configFile: stack.getPath("ssh_config") };
  stack.code.after = `const { kind, apiVersion, ...app } = ${JSON.stringify(renderWorkload("Deployment", "declared", {}))};
    new (require("@pulumi/kubernetes").apps.v1.Deployment)("declared", app, { provider: cluster.provider });`;
}

async function runThroughProxy(...command) {
  const result = await stack.runCli("proxy", "--", ...command);
  assert.equal(result.code, 0, result.output);
  return result;
}

test("proxy -- pulumi up creates a cluster and a Deployment through two jump hosts", async (t) => {
  const { elapsedSeconds } = await runThroughProxy("pulumi", ...UP, "--non-interactive");
  t.diagnostic(`up took ${elapsedSeconds.toFixed(0)} s`);
  await stack.saveKubeconfig();
  await assert.rejects(stack.kubectl("get", "nodes"), /6443/);
  const { stdout } = await runThroughProxy("kubectl", "get", "deployment", "declared", "-o", "json");
  assert.ok(JSON.parse(stdout).status.readyReplicas > 0, stdout);
  for (const host of NODES) {
    const logins = (await runOnConsole(host, "journalctl -u ssh -o cat")).match(/^Accepted .* for ops .*/gm);
    for (const login of logins) assert.match(login, new RegExp(`for ops from ${LAST_JUMP} .*ED25519-CERT`));
  }
});

test("proxy with no command serves another process until it is stopped", async () => {
  const { child, result, done } = stack.start(["node", join(ROOT, "dist/cli/main.js"), "proxy"]);
  await Promise.race([done, new Promise((resolve) => child.stderr.once("data", resolve))]);
  const script = `${result.stdout}\nkubectl logs -n kube-system kube-apiserver-cp1 | wc -c`;
  const logSizeBytes = await getOutput(stack.start(["bash", "-o", "pipefail", "-c", script])).finally(() =>
    child.kill(),
  );
  assert.ok(Number(logSizeBytes) > 0);
  assert.equal((await done).code, 0, result.output);
});

test("state is the same with and without the proxy", async () => {
  assert.doesNotMatch(JSON.stringify(await stack.listResources()), /pulumi-kubeadm:\w+@127|pk-proxy|proxy-url/);
  await changeBlockRule("del", "cp1", 6443);
  try {
    await stack.up({}, "--expect-no-changes");
    await assertNodes(stack, NODES);
  } finally {
    await changeBlockRule("add", "cp1", 6443);
  }
  await runThroughProxy("pulumi", "preview", "--expect-no-changes", "--non-interactive");
});

test("proxy -- pulumi destroy removes the Deployment and the cluster", async () => {
  const { output } = await runThroughProxy("pulumi", ...DESTROY, "--non-interactive");
  assert.match(output, /Deployment declared deleted/);
  assert.deepEqual(await stack.listResources(), []);
  for (const host of NODES) await assertHostReset(host);
});

for (const transport of ["builtin", "openssh"]) {
  /** Runs `body` on Pulumi's machine, where `logIn(settings)` connects to the first jump host as root. */
  function runClientScript(body) {
    const hostKey = readStackFile("e1.pub");
    const ssh = { host: FIRST_JUMP, user: "root", privateKey: rootKey, hostKey, transport, configFile: "/dev/null" };
    const input = `import { connectHost } from ${JSON.stringify(join(ROOT, "lib/host/connect.ts"))};
      async function logIn(settings) { using host = await connectHost({ name: "e1", ssh: { ...${JSON.stringify(ssh)}, ...settings } }); }
      ${body}`;
    return getOutput(startInLab(["node", "--input-type=module"], { input }));
  }
  async function assertSshdLogs(pattern, work) {
    const countMatches = async () => (await runOnConsole("e1", "journalctl -u ssh -o cat")).split(pattern).length;
    const initialCount = await countMatches();
    await work();
    assert.ok((await countMatches()) > initialCount, `sshd did not log ${pattern}`);
  }

  test(`${transport}: every connection succeeds under MaxStartups`, async () => {
    await configureSshd("e1", "MaxStartups 3:100:3");
    await assertSshdLogs(/drop connection .*Maxstartups/i, () =>
      runClientScript("await Promise.all(Array.from({ length: 12 }, () => logIn()));"),
    );
  });

  test(`${transport}: a login waits for the penalty that refused logins have caused`, async () => {
    await configureSshd("e1", "PerSourcePenalties authfail:10 min:5");
    await assertSshdLogs(/drop connection .*penalty/, () =>
      runClientScript(`await logIn({ user: "ops" }).catch(() => undefined);
        await new Promise((resolve) => setTimeout(resolve, 1000));
        await logIn();`),
    );
  });
}
