// The Kubernetes objects in an etcd store, and the key that each Secret is encrypted with.
import { ENCRYPTION_CONFIG } from "../../lib/config/paths.ts";
import { parseYaml } from "../../lib/util/yaml.ts";
import { findRunningMember, hasQuorumAt } from "./etcd-cluster.js";
import { applyMergePatch, memoize } from "./values.js";

/** Each key as `<type>:v1:<name>:<secret>`. */
export const listProviderKeys = (providers) =>
  providers
    .flatMap(Object.entries)
    .flatMap(([type, { keys = [] }]) => keys.map(({ name, secret }) => `${type}:v1:${name}:${secret}`));

const parseEncryptionConfig = memoize((text) => listProviderKeys(parseYaml(text).resources[0].providers));

/** The keys in a machine's or a process's encryption configuration. The first one encrypts. */
export const listEncryptionKeys = (files) =>
  files[ENCRYPTION_CONFIG] ? parseEncryptionConfig(files[ENCRYPTION_CONFIG].content) : [];

export const isSecretPath = (path) => path.includes("/secrets/");
export const getNodePath = (name) => `/api/v1/nodes/${name}`;

/** The store that the machine's API server serves, if that server is running and its etcd member has a quorum. */
export const findServedStore = (world, machine) =>
  machine?.processes["kube-apiserver"] && hasQuorumAt(world, machine)
    ? findRunningMember(world, machine).cluster.store
    : undefined;

export const canDecryptStore = (store, files) =>
  Object.values(store.encryptionKeyByPath).every((key) => listEncryptionKeys(files).includes(key));

/** An API server is ready only after it has listed all Secrets. */
export function isApiServerReady(world, machine) {
  const store = findServedStore(world, machine);
  return !!store && canDecryptStore(store, machine.processes["kube-apiserver"]);
}

/** `encryptionKey` is required for a Secret. */
export function putObject(store, path, object, encryptionKey) {
  const resourceVersion = String(++store.revision);
  const [, namespace] = /\/namespaces\/([^/]+)\//.exec(path) ?? [];
  const creationTimestamp = new Date(Date.now()).toISOString();
  const metadata = {
    creationTimestamp,
    uid: `uid-${resourceVersion}`,
    generation: 1,
    name: path.split("/").at(-1),
    namespace,
    ...object.metadata,
    resourceVersion,
  };
  if (isSecretPath(path)) store.encryptionKeyByPath[path] = encryptionKey;
  return (store.objects[path] = Object.freeze({ ...object, metadata }));
}

export const patchObject = (store, path, patch, encryptionKey) =>
  putObject(store, path, applyMergePatch(store.objects[path], patch), encryptionKey);

export function deleteObject(store, path) {
  delete store.objects[path];
  delete store.encryptionKeyByPath[path];
}

/** The `[path, object]` entries of a collection, which spans all namespaces unless its path names one. */
export function listObjects(store, collectionPath) {
  const suffix = `${collectionPath.slice(collectionPath.lastIndexOf("/"))}/`;
  const prefix = collectionPath.slice(0, collectionPath.lastIndexOf("/") + 1);
  return Object.entries(store.objects).filter(([path]) => path.startsWith(prefix) && path.includes(suffix));
}
