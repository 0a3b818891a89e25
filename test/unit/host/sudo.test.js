import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { PassThrough, Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { test } from "node:test";
import { SshConnection } from "../../../lib/host/ssh-connection.ts";
import { trustPinnedKey } from "../../../lib/host/ssh-dial.ts";
import { createTemporaryDirectory, startSshServer } from "./ssh-server.js";

/** Connects as a user whose sudo is the shell script `source`. */
async function connectWithSudo(t, source, settings) {
  const directory = createTemporaryDirectory(t);
  writeFileSync(join(directory, "sudo"), `#!/bin/bash\n${source}\n`, { mode: 0o755 });
  const env = { PATH: `${directory}:${process.env.PATH}` };
  const { ssh } = await startSshServer(t, { env, onAuthentication: (context) => context.accept() });
  return SshConnection.connect({ name: "w1", ssh: { ...ssh, user: "ops", ...settings } }, trustPinnedKey);
}

const REQUIRE_TERMINAL = `(: </dev/tty) 2>/dev/null || { echo 'sudo: sorry, you must have a tty to run sudo' >&2; exit 1; }`;
const ASK_PASSWORD = `printf %s "$3" >&2; read -r password
[[ $password == secret ]] && exec "\${@:4}"
printf 'Sorry, try again.\\n%s' "$3" >&2; read -r; exit 1`;

test("under requiretty, a command's streams and exit status are unchanged", async (t) => {
  using connection = await connectWithSudo(t, `${REQUIRE_TERMINAL}\n${ASK_PASSWORD}`);
  const bytes = Buffer.from(Array.from({ length: 256 }, (_, index) => index));
  const output = new PassThrough();
  await connection.run("cat", { input: Readable.from([bytes]), output });
  assert.deepEqual(await buffer(output), bytes);
  await assert.rejects(connection.run("echo out; echo err >&2; exit 100"), { detail: "err", exitStatus: 100 });
});

test("each failure of sudo has its own advice", async (t) => {
  for (const [source, password, message] of [
    [ASK_PASSWORD, "wrong", /sudo rejected ssh.password/],
    ["echo 'sudo: a password is required' >&2; exit 1", undefined, /Set ssh.password/],
    ["echo 'ops is not in the sudoers file.' >&2; exit 1", undefined, /Allow "ops" to run bash/],
    ["echo 'bash: line 1: sudo: command not found' >&2; exit 127", undefined, /Install sudo/],
  ]) {
    using connection = await connectWithSudo(t, source, { password });
    await assert.rejects(connection.run("true"), { kind: "authentication", message });
  }
});
