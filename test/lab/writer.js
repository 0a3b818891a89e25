import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { load } from "js-yaml";
import { getOutput, startInLab, waitUntil } from "./lab.js";

let clientCount = 0;

/** Saves the credentials of the stack's kubeconfig for client.js. */
function saveCredentials(stack, path) {
  const { clusters, users } = load(stack.outputs.kubeconfig);
  const credentials = {
    ca: atob(clusters[0].cluster["certificate-authority-data"]),
    cert: atob(users[0].user["client-certificate-data"]),
    key: atob(users[0].user["client-key-data"]),
  };
  writeFileSync(path, JSON.stringify(credentials));
}

/**
 * Runs `work` while a client on `host` writes through its load balancer, and asserts that no acknowledged write is
 * lost. Returns the client's statistics, and the `result` of `work`.
 */
export async function runWhileWriting(stack, { host, server = "https://127.0.0.1:7443", ...clientOptions }, work) {
  const credentialsFile = stack.getPath("credentials.json");
  saveCredentials(stack, credentialsFile);
  const options = { ...clientOptions, server, credentialsFile, namePrefix: `write-${clientCount++}` };
  const client = startInLab(["node", join(import.meta.dirname, "client.js"), JSON.stringify(options)], {
    host,
    input: null,
  });
  let result;
  try {
    result = await work();
  } finally {
    client.child.stdin.end();
  }
  const statistics = JSON.parse(await getOutput(client));
  const storedNames = new Set((await waitUntil(() => stack.kubectl("get", "configmaps", "-o", "name"))).split("\n"));
  assert.notEqual(statistics.writtenNames.length, 0, statistics.writeErrors[0]);
  assert.deepEqual(
    statistics.writtenNames.filter((name) => !storedNames.has(`configmap/${name}`)),
    [],
  );
  return { ...statistics, result };
}

/** Returns a function like `test`, whose tests each run while a client writes. */
export const createWritingTest = (stack, options) => (name, work) =>
  test(name, (t) => runWhileWriting(stack, options, () => work(t)));
