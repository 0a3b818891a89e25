// Looks for a cluster's keys and tokens where they must not be.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { pollDuring, runOnHost } from "./lab.js";

const PATTERNS = [/PRIVATE KEY-----/, /LS0tLS1CRUdJTiB(SU0E|FQy|PUEVO)/, /\b[a-z0-9]{6}\.[a-z0-9]{16}\b/];

/** Returns a line from the middle of each private key on a control plane, and its encryption key. */
async function readKeyFragments(host) {
  const text = await runOnHost(
    host,
    "cd /etc/kubernetes/pki; for key in *.key etcd/*.key; do sed -n 3p $key; done; sed -n 's/.*secret: //p' encryption.yaml",
  );
  const fragments = text.split("\n");
  assert.ok(fragments.length > 10, text);
  return fragments;
}

function assertNoLeak(text, fragments = []) {
  for (const pattern of PATTERNS) assert.doesNotMatch(text, pattern);
  assert.deepEqual(
    fragments.filter((fragment) => text.includes(fragment)),
    [],
  );
}

/** Returns every command line seen on this machine, and so on all lab hosts, while `work` runs. */
async function collectCommandLinesDuring(work) {
  const commandLines = new Set();
  const readCommandLines = () => {
    for (const pid of readdirSync("/proc").filter(Number)) {
      try {
        commandLines.add(readFileSync(`/proc/${pid}/cmdline`, "utf8").replaceAll("\0", " "));
      } catch (error) {
        const hasExited = error.code === "ENOENT" || error.code === "ESRCH";
        if (!hasExited) throw error;
      }
    }
  };
  await pollDuring(work(), readCommandLines, 150);
  return [...commandLines].join("\n");
}

export { assertNoLeak, collectCommandLinesDuring, readKeyFragments };
