// Every operation that the library performs on a host. A method rejects with a `HostError`.
import type { Readable, Writable } from "node:stream";
import type { Download } from "../config/artifacts.ts";
import type { Endpoint } from "../config/endpoints.ts";
import type { HostFile, RestartTarget, StaticPod } from "../config/node.ts";
import type { NodeIdentity } from "../state/steps.ts";
import type { BackupStatus } from "./backups.ts";
import type { DownloadAccess } from "./downloads.ts";
import type { HostSetupRequest } from "./host-setup.ts";
import type { HostFacts, HostState } from "./host-state.ts";
import type { HostInspector } from "./inspector.ts";
import type { SshTarget } from "./ssh-config.ts";

export interface TlsCredentials {
  ca?: string;
  cert?: string;
  key?: string;
}

export interface HttpRequest {
  method?: string;
  path: string;
  body?: unknown;
  headers?: Record<string, string>;
  timeoutSeconds?: number;
}

/** What the host observed of a server. A failure of the SSH connection or of forwarding is a `HostError` instead. */
export type HttpResult =
  | { kind: "response"; status: number; text: string }
  /** The connection was refused, had no route, was reset or timed out. */
  | { kind: "no-answer"; reason: string }
  /** The server accepted the connection, and one side rejected the other's certificate. */
  | { kind: "tls-error"; reason: string };

export interface HttpsClient {
  send(endpoint: Endpoint, request: HttpRequest): Promise<HttpResult>;
}

export interface ApplyFilesRequest {
  /** The files to write. */
  changedFiles: HostFile[];
  /** The managed files to remove. A file that the library had overwritten is put back instead. */
  removedPaths: string[];
  /** Every file that is managed afterwards. */
  managedPaths: string[];
  restartTargets: RestartTarget[];
  /** Without it the call returns once the components have been started, and nothing is rolled back. */
  healthCheck?: {
    /** The static pods that must become healthy and stay up, in order. The kubelet is always checked. */
    pods: StaticPod[];
    timeoutSeconds: number;
    /** On failure, put the previous files back and reject with a `RollbackError`. */
    rollBackOnFailure: boolean;
    /** Keep the new etcd manifest in a rollback if that etcd is healthy, since an older minor cannot read its data. */
    keepHealthyEtcd?: boolean;
  };
}

export interface HostClient extends SshTarget, Disposable {
  readonly inspector: HostInspector;
  /** Read-only. `bootTimeoutSeconds` first waits for a new machine to finish booting. */
  gatherFacts(request: { address: string; etcdDataDirectory: string; bootTimeoutSeconds?: number }): Promise<HostFacts>;
  /** Read-only. Also fingerprints `fingerprintPaths`, and adds `contentPaths` to `files`. */
  readState(request?: {
    etcdDataDirectory?: string;
    fingerprintPaths?: string[];
    contentPaths?: string[];
    /** For a caller that does not hold the host's lock: the reset of a killed run may still be deleting files. */
    shouldWaitForReset?: boolean;
  }): Promise<HostState>;
  /** The contents of those files that exist, by path. */
  readFiles(paths: string[]): Promise<Record<string, string>>;
  /** The host's resources, named as in a Node's capacity. */
  readCapacity(): Promise<Record<string, string>>;
  readBootId(): Promise<string>;
  /** Whether the host can open a TCP connection to any of `endpoints`. Unlike `createHttpsClient`, it needs no forwarding. */
  canConnect(endpoints: Endpoint[]): Promise<boolean>;
  /** Sends requests from the host, through the SSH connection. */
  createHttpsClient(credentials: TlsCredentials): HttpsClient;

  /** Waits for other runs and for a running `applyFiles`. The host releases the lock 20 s after the connection is lost. */
  acquireLock(): Promise<AsyncDisposable>;
  /** Rejects if the host belongs to another cluster, unless `isAdopting`. */
  addClaim(request: {
    clusterId: string;
    claimId: string;
    machine: string;
    isAdopting: boolean;
    /** The claims that a removal left behind. They are deleted. */
    staleClaimIds: string[];
  }): Promise<void>;
  /** Marks the host as this node and as dirty, confirms pending claims, and installs and activates outdated scripts. */
  beginReconcile(identity: NodeIdentity, isAdopting: boolean): Promise<void>;
  /** Clears the dirty mark, and deletes the Kubernetes binaries and crictl versions that are not in `usedPaths`. */
  finishReconcile(usedPaths: string[]): Promise<void>;
  recordInitialCluster(initialCluster: string): Promise<void>;
  markInitialized(): Promise<void>;
  recordMaintenance(id: string, stage: "pending-reboot" | "completed"): Promise<void>;
  /** The API endpoints that a removed control plane leaves for the nodes that are removed after it. */
  recordSuccessors(endpoints: Endpoint[]): Promise<void>;
  readSuccessors(): Promise<Endpoint[]>;

  /** Changes the operating system: packages, kernel modules, swap, firewalls and a preinstalled containerd. */
  setUpHost(request: HostSetupRequest): Promise<void>;
  downloadBinaries(downloads: Download[], access: DownloadAccess): Promise<void>;
  /** For files that no running component reads. */
  installFiles(files: HostFile[]): Promise<void>;
  /** Installs `files` and starts containerd, unless it is already active. */
  ensureRuntimeStarted(files: HostFile[]): Promise<void>;
  /** Requires crictl, so it follows that download. */
  pullImages(request: {
    images: string[];
    sandboxImage?: string;
    pullPolicy: string;
    isSerial: boolean;
    /** By image: `USERNAME:PASSWORD` in base64. */
    credentials?: Record<string, string>;
  }): Promise<void>;
  hasCniPlugins(directory: string): Promise<boolean>;
  installCniPlugins(sourceDirectory: string, targetDirectory: string): Promise<void>;

  /** Stops `restartTargets`, changes the files and starts them again. It finishes on the host if the connection is lost. */
  applyFiles(request: ApplyFilesRequest): Promise<void>;
  /** Waits for the kubelet, and then until the pod answers `url`. */
  waitForPod(pod: StaticPod, url: string | undefined, timeoutSeconds: number): Promise<void>;
  /** Waits for the kubelet and every control plane component that the host has, etcd first. */
  waitForComponents(timeoutSeconds: number): Promise<void>;
  findPodPid(pod: StaticPod): Promise<number | undefined>;
  /** Resolves when the process has exited, or after a minute. */
  waitForProcessExit(pid: number): Promise<void>;
  /** Runs the user's Bash command as root, with `NODE_NAME` set. */
  runUserCommand(command: string, nodeName: string, timeoutSeconds: number): Promise<void>;
  scheduleReboot(): Promise<void>;

  /** Stops the kubelet, and replaces its certificates with a client certificate and key in PEM. */
  installKubeletCredentials(pem: string): Promise<void>;
  /** Stops the kubelet, deletes its certificates and writes its bootstrap kubeconfig. */
  beginKubeletBootstrap(kubeconfig: string): Promise<void>;
  /** Waits for the kubelet's client certificate, and deletes the bootstrap kubeconfig. */
  finishKubeletBootstrap(timeoutSeconds: number): Promise<void>;
  waitForLoadBalancer(url: string, timeoutSeconds: number): Promise<void>;
  /** Reloads a running load balancer with this configuration, and marks the host as dirty. */
  redirectLoadBalancer(config: string): Promise<void>;
  /** If kube-router is the pod network, stops the kubelet and the pods that have an address from the pod CIDR. */
  releasePodAddresses(): Promise<void>;
  /** Disables the kubelet, stops these static pods and marks the host as dirty. */
  stopNode(pods: readonly StaticPod[]): Promise<void>;
  /** With `true`, marks the host and stops the node with all static pods. With `false`, undoes both. */
  setSuperseded(isSuperseded: boolean): Promise<void>;

  /** Takes a verified snapshot, keeps the newest `keepCount` of that kind, and returns its path. */
  takeSnapshot(kind: "before-change" | "on-demand", directory: string, keepCount: number): Promise<string>;
  /** Takes a backup as the timer does, and sends it to every destination. Returns its URL or path. */
  runBackup(): Promise<string>;
  readBackupStatus(directory: string): Promise<BackupStatus>;
  /**
   * Saves the data of a member that has no quorum as a snapshot, by running `podManifest` on a copy. Every call with the same
   * `exportId` returns the same file. It needs no lock, and stops nothing.
   */
  exportMember(request: {
    exportId: string;
    etcdDataDirectory: string;
    workDirectory: string;
    podManifest: string;
  }): Promise<{ path: string; sha256: string }>;
  /** Writes a file to `output`, and returns the SHA-256 that the host computes for it. */
  downloadFile(path: string, output: Writable): Promise<string>;
  /** Stops the control plane, removes etcd's manifest and moves its data aside. Returns the directory, if it had data. */
  setEtcdDataAside(etcdDataDirectory: string): Promise<string | undefined>;
  /**
   * Receives the snapshot, checks `sha256`, and unpacks it with `podManifest`, which mounts `getRestoreDirectory` of the
   * data directory. It needs a configured kubelet and stops nothing.
   */
  stageRestore(request: {
    restoreId: string;
    etcdDataDirectory: string;
    snapshot: Readable;
    sha256?: string;
    podManifest: string;
  }): Promise<void>;
  /**
   * Saves the managed files, stops the control plane, removes etcd's manifest and replaces the data with the staged data.
   * The restore is then pending. Returns the directory of the previous data, if there was any.
   */
  commitRestore(restoreId: string, etcdDataDirectory: string): Promise<string | undefined>;
  /**
   * Undoes a pending restore: moves the restored data aside, and starts the previous data with the previous files. A host
   * that had no data stays stopped, and has none again. Does nothing if no restore is pending.
   */
  rollBackRestore(etcdDataDirectory: string): Promise<void>;
  /** Ends a pending restore, and adds these `restore.id` values to the completed ones. */
  completeRestores(restoreIds: string[]): Promise<void>;

  /**
   * Takes the lock and removes the claim. Resets the host if it belongs to this cluster and that claim was its last one, or
   * `shouldIgnoreOtherClaims` is set. It finishes on the host if the connection is lost.
   */
  releaseClaim(request: {
    clusterId: string;
    claimId: string;
    etcdDataDirectory?: string;
    shouldIgnoreOtherClaims: boolean;
  }): Promise<{ kind: "reset"; savedDataDirectory?: string; warning?: string } | { kind: "not-reset" }>;
}
