// Assertions that an operation destroyed nothing.
import assert from "node:assert/strict";
import { getProcessIds } from "./checks.js";
import { runOnConsole, waitUntil } from "./lab.js";

const SECRET_VALUE = "stored-value";

export const createSecret = (stack, name = "kept") =>
  stack.kubectl("create", "secret", "generic", name, `--from-literal=key=${SECRET_VALUE}`);

/** Reads the Secret by name, which bypasses the API server's watch cache and so decrypts what etcd stores. */
export async function assertSecretReadable(stack, name = "kept") {
  assert.equal(atob((await waitUntil(() => stack.get("secret", name), 60)).data.key), SECRET_VALUE);
}

/** Returns checksums of the CA keys, the service account key and the encryption configuration on a control plane. */
export const getKeyChecksums = (host = "cp1") =>
  runOnConsole(host, "cd /etc/kubernetes/pki; sha256sum ca.key etcd/ca.key front-proxy-ca.key sa.key encryption.yaml");

export const isKeyStash = ({ urn }) => /Stash::k-(ca|etcdCa|frontProxyCa|serviceAccount|encryption)-/.test(urn);

/** Returns the URNs of the Stashes that hold the cluster's CAs and keys. */
export const listKeyStashes = async (stack) =>
  (await stack.listResources())
    .filter(isKeyStash)
    .map(({ urn }) => urn)
    .sort();

export const getNodeUids = async (stack) =>
  Object.fromEntries((await stack.get("nodes")).items.map(({ metadata }) => [metadata.name, metadata.uid]));

/** Runs `work`, and asserts that it restarted no process on `hosts` and changed no key or Node. Returns its result. */
export async function assertClusterUntouched(stack, hosts, work) {
  const captureState = async () => ({
    processIds: await Promise.all(hosts.map(getProcessIds)),
    keyChecksums: await getKeyChecksums(),
    keyStashes: await listKeyStashes(stack),
    nodeUids: await getNodeUids(stack),
  });
  const stateBefore = await captureState();
  const result = await work();
  assert.deepEqual(await captureState(), stateBefore);
  return result;
}

export async function assertHostReset(host) {
  assert.equal(await runOnConsole(host, "find /etc -path '/etc/kubernetes/*' -type f"), "");
  assert.equal((await getProcessIds(host)).kubelet, undefined);
}
