// The OpenSSH transport, with the real client and an in-process server. It needs no lab host, but too many processes for a unit test.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { connectHost } from "../../lib/host/connect.ts";
import { createHostKeyPolicy } from "../../lib/host/known-hosts.ts";
import { isTransientDialError } from "../../lib/host/ssh-dial.ts";
import {
  createTemporaryDirectory,
  findClosedPort,
  generateSshKey,
  getPublicKey,
  HOST_KEY,
  startSshServer,
} from "../unit/host/ssh-server.js";
import { describeTransport } from "../unit/host/transport-tests.js";

const PUBLIC_KEY = getPublicKey(HOST_KEY);
const OTHER_KEY = getPublicKey(generateSshKey());

/** Returns a function that connects to "node". Every alias leads to one server, unless `config` gives another port. */
async function createConnector(t) {
  const directory = createTemporaryDirectory(t);
  const { ssh } = await startSshServer(t, { onAuthentication: (context) => context.accept() });
  const [configFile, knownHostsFile] = [join(directory, "config"), join(directory, "known hosts")];
  const defaults = `Host *\nHostName 127.0.0.1\nPort ${ssh.port}\nUser root\nUserKnownHostsFile "${knownHostsFile}"`;
  return async (config, { knownHosts = `* ${PUBLIC_KEY}`, recordedKey, ...settings } = {}) => {
    writeFileSync(configFile, `${config.replaceAll("$CONFIG", configFile)}\n${defaults}\nGlobalKnownHostsFile none\n`);
    writeFileSync(knownHostsFile, knownHosts);
    const configured = { host: "node", transport: "openssh", configFile, dialErrorLimit: 1, ...settings };
    const target = { name: "w1", ssh: { hostKey: recordedKey, ...configured } };
    using host = await connectHost(target, { hostKeyPolicy: createHostKeyPolicy(configured) });
    await host.runUserCommand("true", "w1", 10);
    return host.ssh.hostKey;
  };
}

describeTransport({ transport: "openssh", configFile: "/dev/null" });

describe("ssh_config", { concurrency: 4 }, () => {
  test("ssh_config chooses where known keys are looked up, and cannot turn the check off", async (t) => {
    const connect = await createConnector(t);
    const lax = "HostKeyAlias alias\nStrictHostKeyChecking no\nNoHostAuthenticationForLocalhost yes";
    assert.equal(await connect(lax, { knownHosts: "" }), PUBLIC_KEY);
    assert.equal(await connect(lax, { knownHosts: `alias ${OTHER_KEY}`, recordedKey: PUBLIC_KEY }), PUBLIC_KEY);
    for (const [config, settings] of [
      [lax, { knownHosts: `alias ${OTHER_KEY}` }],
      [lax, { knownHosts: "", recordedKey: OTHER_KEY }],
      [lax, { hostKey: OTHER_KEY }],
      [lax, { knownHosts: `@revoked * ${PUBLIC_KEY}` }],
      [lax, { knownHosts: `@cert-authority * ${OTHER_KEY}` }],
      ["StrictHostKeyChecking yes", { knownHosts: "" }],
    ])
      await assert.rejects(connect(config, settings), { kind: "host-key" }, JSON.stringify(settings));
  });

  test("behind two jump hosts, only the last one's failure to connect is the host's silence", async (t) => {
    const connect = await createConnector(t);
    const jumps = "Host node\nProxyJump jump1,root@jump2";
    const closePort = async (alias) => `${jumps}\nHost ${alias}\nPort ${await findClosedPort()}`;
    assert.equal(await connect(jumps), PUBLIC_KEY);
    await assert.rejects(connect(await closePort("node")), { kind: "no-answer" });
    for (const alias of ["jump1", "jump2"]) {
      await assert.rejects(connect(await closePort(alias)), (e) => e.kind === "bastion" && isTransientDialError(e));
      const knownHosts = `${alias} ${OTHER_KEY}\n*,!${alias} ${PUBLIC_KEY}`;
      await assert.rejects(
        connect(`${jumps}\nHost ${alias}\nHostKeyAlias ${alias}`, { knownHosts }),
        (error) => error.kind === "bastion" && !isTransientDialError(error),
      );
    }
  });

  test("behind a ProxyCommand, no failure to connect is the host's silence", async (t) => {
    const connect = await createConnector(t);
    const config = "Host node\nProxyCommand ssh -v -F '$CONFIG' -W %h:%p jump";
    assert.equal(await connect(config), PUBLIC_KEY);
    for (const alias of ["node", "jump"])
      await assert.rejects(connect(`${config}\nHost ${alias}\nPort ${await findClosedPort()}`), { kind: "bastion" });
  });

  test("an invalid ssh_config is an error of this machine", async (t) => {
    const connect = await createConnector(t);
    await assert.rejects(connect("NoSuchOption yes"), { kind: "client", message: /nosuchoption/ });
  });
});
