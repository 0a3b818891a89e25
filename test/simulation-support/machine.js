// A simulated machine: its files, the library's marks on it, and its processes.
import { hash } from "node:crypto";
import { getManifestPath, getPkiPath } from "../../lib/config/paths.ts";
import { memoize } from "./values.js";

/** A component whose configuration contains this flag exits as it starts. */
export const BAD_FLAG = "unknown-flag";

export const createMarks = () => ({ claims: [], completedRestoreIds: [], completedMaintenanceIds: [], successors: [] });

/** `serial` is unique, so a rebuilt machine has another host key and machine ID. */
export const createMachine = (address, serial) => ({
  address,
  serial,
  bootCount: 1,
  isPoweredOn: true,
  isSshRunning: true,
  isForwardingAllowed: true,
  /** It exchanges no traffic with other machines. SSH still works. */
  isPartitioned: false,
  /** `{ content, mode }` by path. It is replaced on each write, so a process keeps the version that it loaded. */
  files: Object.freeze({}),
  recordedFingerprints: Object.freeze({}),
  marks: createMarks(),
  isKubeletEnabled: false,
  /** By component name: the files that the running process loaded. */
  processes: {},
  /** `{ clusterId, memberId }` */
  etcdData: undefined,
});

export const getHostKey = ({ serial }) => `ssh-ed25519 key${serial}`;
export const getHostname = ({ serial }) => `machine${serial}`;
export const getMachineId = ({ serial }) => `machine-id-${serial}`;
export const getBootId = ({ serial, bootCount }) => `boot-${serial}-${bootCount}`;

export const canReach = (from, to) => !!to?.isPoweredOn && (from === to || (!from.isPartitioned && !to.isPartitioned));

export function writeFiles(machine, files, removedPaths = []) {
  const next = { ...machine.files };
  for (const path of removedPaths) delete next[path];
  for (const { path, content, mode = "600" } of files) next[path] = { content, mode };
  machine.files = Object.freeze(next);
}

const computeSha256 = memoize((content) => hash("sha256", content));

export function listFingerprints({ files }, paths) {
  const format = ({ mode, content }) => (mode === "link" ? `link:${content}` : `${mode}:${computeSha256(content)}`);
  return paths.filter((path) => files[path]).map((path) => [path, format(files[path])]);
}

const parseFlags = memoize((manifest) =>
  Object.freeze(
    Object.fromEntries([...manifest.matchAll(/- ["']?--([\w-]+)=([^\s"']*)/g)].map(([, name, value]) => [name, value])),
  ),
);

export const getPodFlags = (files, pod) => parseFlags(files[getManifestPath(pod)].content);

const getMemoizedPkiPath = memoize(getPkiPath);

export const getTlsIdentity = (files, caFile, certFile) => ({
  ca: files[getMemoizedPkiPath(caFile)]?.content,
  cert: files[getMemoizedPkiPath(certFile)]?.content,
});
