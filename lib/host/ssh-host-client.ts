// A `HostClient` that calls the functions in scripts/ over SSH. The interface documents each method.
import type { Writable } from "node:stream";
import type { Download } from "../config/artifacts.ts";
import type { Endpoint } from "../config/endpoints.ts";
import { STATIC_PODS, type HostFile, type StaticPod } from "../config/node.ts";
import { getRestoreDirectory } from "../config/paths.ts";
import type { NodeIdentity } from "../state/steps.ts";
import { applyFiles } from "./apply-files.ts";
import { parseBackupStatus, type BackupStatus } from "./backups.ts";
import { listDownloadArgs, listFileArgs, toShellBoolean, type DownloadAccess } from "./downloads.ts";
import { exportMember } from "./export-member.ts";
import { encodeId, hasCurrentScripts } from "./facts.ts";
import type { ApplyFilesRequest, HostClient, HttpsClient, TlsCredentials } from "./host-client.ts";
import { setUpHost, type HostSetupRequest } from "./host-setup.ts";
import type { HostFacts, HostState } from "./host-state.ts";
import { TunnelHttpsClient } from "./https-client.ts";
import { HostInspector } from "./inspector.ts";
import { readFiles, readHostFacts, readHostState } from "./read-host.ts";
import { ScriptRunner, type ScriptOptions } from "./script-runner.ts";
import { quoteShellArg, type ScriptName } from "./scripts.ts";
import type { SshConfig } from "./ssh-config.ts";
import type { SshConnection } from "./ssh-connection.ts";

type MethodRequest<Method extends keyof HostClient> = HostClient[Method] extends (request: infer Request) => unknown
  ? Request
  : never;

const TRANSFER_TIMEOUT_SECONDS = 7200;
const UNPACK_TIMEOUT_SECONDS = 1800;
const STOP_TIMEOUT_SECONDS = 300;

const formatSeconds = (seconds: number): string => String(Math.ceil(seconds));

export class SshHostClient implements HostClient {
  readonly name: string;
  readonly ssh: SshConfig;
  readonly inspector: HostInspector;
  private readonly connection: SshConnection;
  private readonly scripts: ScriptRunner;

  constructor(connection: SshConnection, options: ScriptOptions = {}) {
    this.name = connection.name;
    this.ssh = connection.ssh;
    this.connection = connection;
    this.scripts = new ScriptRunner(connection, options);
    this.inspector = new HostInspector(this.scripts);
  }

  [Symbol.dispose](): void {
    this.connection[Symbol.dispose]();
  }

  private async call(script: ScriptName, args: string[], timeoutSeconds?: number): Promise<void> {
    await this.scripts.call(script, args, { timeoutSeconds });
  }

  /** Calls a function that prints one line, or nothing. */
  private async readLine(script: ScriptName, args: string[], timeoutSeconds?: number): Promise<string | undefined> {
    return (await this.scripts.call(script, args, { timeoutSeconds })).trim() || undefined;
  }

  gatherFacts(request: MethodRequest<"gatherFacts">): Promise<HostFacts> {
    return readHostFacts(this.scripts, request);
  }

  readState(request?: MethodRequest<"readState">): Promise<HostState> {
    return readHostState(this.scripts, request);
  }

  readFiles(paths: string[]): Promise<Record<string, string>> {
    return readFiles(this.scripts, paths);
  }

  async readCapacity(): Promise<Record<string, string>> {
    return (await this.scripts.readFacts("machine", ["read_capacity"])) as Record<string, string>;
  }

  async readBootId(): Promise<string> {
    return (await this.scripts.call("machine", ["read_boot_id"])).trim();
  }

  async canConnect(endpoints: Endpoint[]): Promise<boolean> {
    const args = endpoints.flatMap(({ host, port }) => [host, String(port)]);
    return (await this.scripts.call("machine", ["find_open_endpoint", ...args])).trim() !== "";
  }

  createHttpsClient(credentials: TlsCredentials): HttpsClient {
    return new TunnelHttpsClient(this.connection, credentials, () => this.scripts.verifyLock());
  }

  acquireLock(): Promise<AsyncDisposable> {
    return this.scripts.acquireLock();
  }

  addClaim({ clusterId, isAdopting, claimId, machine, staleClaimIds }: MethodRequest<"addClaim">): Promise<void> {
    return this.call("claims", [
      "add_claim",
      clusterId,
      toShellBoolean(isAdopting),
      claimId,
      machine,
      ...staleClaimIds,
    ]);
  }

  async beginReconcile(identity: NodeIdentity, isAdopting: boolean): Promise<void> {
    const { clusterId, name, criSocket, address, etcdDataDirectory = "" } = identity;
    const args = [clusterId, toShellBoolean(isAdopting), name, criSocket, address, etcdDataDirectory];
    const facts = await this.scripts.readFacts("reconcile", ["begin_reconcile", ...args]);
    const scriptFiles = this.scripts.listScriptFiles();
    if (hasCurrentScripts(facts, scriptFiles)) return;
    await this.call("reconcile", ["install_scripts", ...scriptFiles.flatMap((file) => [file.name, file.content])]);
  }

  finishReconcile(usedPaths: string[]): Promise<void> {
    return this.call("reconcile", ["finish_reconcile", ...usedPaths]);
  }

  recordInitialCluster(initialCluster: string): Promise<void> {
    return this.call("common", ["write_state", "founders", initialCluster]);
  }

  markInitialized(): Promise<void> {
    return this.call("common", ["write_state", "established", ""]);
  }

  recordMaintenance(id: string, stage: "pending-reboot" | "completed"): Promise<void> {
    return this.call("reconcile", ["record_maintenance", encodeId(id), stage]);
  }

  recordSuccessors(endpoints: Endpoint[]): Promise<void> {
    return this.call("common", ["write_state", "successors", JSON.stringify(endpoints)]);
  }

  async readSuccessors(): Promise<Endpoint[]> {
    return JSON.parse((await this.readLine("common", ["read_state", "successors"])) ?? "[]") as Endpoint[];
  }

  setUpHost(request: HostSetupRequest): Promise<void> {
    return setUpHost(this.scripts, request);
  }

  downloadBinaries(downloads: Download[], access: DownloadAccess): Promise<void> {
    return this.call("prepare", ["download_binaries", ...listDownloadArgs(downloads, access)], 1800);
  }

  async installFiles(files: HostFile[]): Promise<void> {
    if (files.length > 0) await this.call("files", ["install_files", ...listFileArgs(files)]);
  }

  ensureRuntimeStarted(files: HostFile[]): Promise<void> {
    return this.call("prepare", ["ensure_runtime_started", ...listFileArgs(files)], 300);
  }

  pullImages(request: MethodRequest<"pullImages">): Promise<void> {
    const { images, sandboxImage = "", pullPolicy, isSerial, credentials = {} } = request;
    const args = ["pull_images", pullPolicy, toShellBoolean(isSerial), sandboxImage, ...images];
    const prefix =
      Object.keys(credentials).length > 0 ? ["run_with_credentials", ...Object.entries(credentials).flat(), "--"] : [];
    return this.call("prepare", [...prefix, ...args], 3600);
  }

  async hasCniPlugins(directory: string): Promise<boolean> {
    return (await this.readLine("prepare", ["list_missing_cni_plugins", directory])) === undefined;
  }

  installCniPlugins(sourceDirectory: string, targetDirectory: string): Promise<void> {
    return this.call("prepare", ["install_cni_plugins", sourceDirectory, targetDirectory]);
  }

  applyFiles(request: ApplyFilesRequest): Promise<void> {
    return applyFiles(this.scripts, request);
  }

  waitForPod(pod: StaticPod, url: string | undefined, timeoutSeconds: number): Promise<void> {
    const args = ["wait_for_kubelet_and_pod", pod, url ?? "", formatSeconds(timeoutSeconds)];
    return this.call("health", args, 2 * timeoutSeconds + 90);
  }

  waitForComponents(timeoutSeconds: number): Promise<void> {
    return this.call("health", ["wait_for_components", formatSeconds(timeoutSeconds)], 6 * timeoutSeconds + 90);
  }

  async findPodPid(pod: StaticPod): Promise<number | undefined> {
    const pid = await this.readLine("cri", ["find_optional_pod_pid", pod]);
    return pid === undefined ? undefined : Number(pid);
  }

  waitForProcessExit(pid: number): Promise<void> {
    return this.call("cri", ["wait_for_process_exit", String(pid)]);
  }

  async runUserCommand(command: string, nodeName: string, timeoutSeconds: number): Promise<void> {
    // It runs without common.sh, whose PATH, umask and locale the user's command must not inherit.
    const source = `export NODE_NAME=${quoteShellArg(nodeName)}\nbash <(printf %s ${quoteShellArg(command)}) </dev/null >&2`;
    await this.scripts.run(source, { timeoutSeconds });
  }

  scheduleReboot(): Promise<void> {
    return this.call("machine", ["schedule_reboot"]);
  }

  installKubeletCredentials(pem: string): Promise<void> {
    return this.call("kubelet", ["install_kubelet_credentials", pem]);
  }

  beginKubeletBootstrap(kubeconfig: string): Promise<void> {
    return this.call("kubelet", ["begin_kubelet_bootstrap", kubeconfig]);
  }

  finishKubeletBootstrap(timeoutSeconds: number): Promise<void> {
    return this.call("kubelet", ["finish_kubelet_bootstrap", formatSeconds(timeoutSeconds)], timeoutSeconds + 30);
  }

  waitForLoadBalancer(url: string, timeoutSeconds: number): Promise<void> {
    return this.call("kubelet", ["wait_for_load_balancer", url, formatSeconds(timeoutSeconds)], timeoutSeconds + 30);
  }

  redirectLoadBalancer(config: string): Promise<void> {
    return this.call("kubelet", ["redirect_load_balancer", config]);
  }

  releasePodAddresses(): Promise<void> {
    return this.call("pod-network", ["release_pod_addresses"], STOP_TIMEOUT_SECONDS);
  }

  stopNode(pods: readonly StaticPod[]): Promise<void> {
    return this.call("kubelet", ["stop_node", ...pods], STOP_TIMEOUT_SECONDS);
  }

  setSuperseded(isSuperseded: boolean): Promise<void> {
    const args = isSuperseded ? ["mark_superseded", ...STATIC_PODS] : ["clear_superseded"];
    return this.call("kubelet", args, STOP_TIMEOUT_SECONDS);
  }

  async takeSnapshot(kind: "before-change" | "on-demand", directory: string, keepCount: number): Promise<string> {
    const args = ["take_snapshot", kind, directory, String(keepCount)];
    return (await this.scripts.call("backup", args, { timeoutSeconds: 1900 })).trim();
  }

  async runBackup(): Promise<string> {
    return (await this.readLine("backup", ["run_backup", "requested"], TRANSFER_TIMEOUT_SECONDS))!;
  }

  async readBackupStatus(directory: string): Promise<BackupStatus> {
    return parseBackupStatus(await this.scripts.readFacts("backup", ["print_backup_status", directory]));
  }

  exportMember(request: MethodRequest<"exportMember">): ReturnType<HostClient["exportMember"]> {
    return exportMember(this.scripts, request);
  }

  async downloadFile(path: string, output: Writable): Promise<string> {
    const timeoutSeconds = TRANSFER_TIMEOUT_SECONDS;
    await this.scripts.call("machine", ["print_file", path], { output, timeoutSeconds });
    return (await this.scripts.call("common", ["compute_sha256", path], { timeoutSeconds })).trim();
  }

  setEtcdDataAside(etcdDataDirectory: string): Promise<string | undefined> {
    return this.readLine("restore", ["set_stale_member_aside", etcdDataDirectory], STOP_TIMEOUT_SECONDS);
  }

  async stageRestore(request: MethodRequest<"stageRestore">): Promise<void> {
    const { restoreId, etcdDataDirectory, snapshot, sha256 = "", podManifest } = request;
    const directory = getRestoreDirectory(etcdDataDirectory);
    await this.scripts.call("restore", ["receive_snapshot", directory, sha256], {
      input: snapshot,
      timeoutSeconds: TRANSFER_TIMEOUT_SECONDS,
    });
    const args = ["unpack_snapshot", restoreId, directory, podManifest, String(UNPACK_TIMEOUT_SECONDS)];
    await this.call("restore", args, UNPACK_TIMEOUT_SECONDS + 100);
  }

  commitRestore(restoreId: string, etcdDataDirectory: string): Promise<string | undefined> {
    const args = ["commit_restore", restoreId, etcdDataDirectory, getRestoreDirectory(etcdDataDirectory)];
    return this.readLine("restore", args, STOP_TIMEOUT_SECONDS);
  }

  rollBackRestore(etcdDataDirectory: string): Promise<void> {
    return this.call("restore", ["roll_back_restore", etcdDataDirectory], STOP_TIMEOUT_SECONDS);
  }

  completeRestores(restoreIds: string[]): Promise<void> {
    return this.call("restore", ["complete_restores", ...restoreIds.map(encodeId)]);
  }

  async releaseClaim(request: MethodRequest<"releaseClaim">): ReturnType<HostClient["releaseClaim"]> {
    const { claimId, clusterId, etcdDataDirectory = "", shouldIgnoreOtherClaims } = request;
    const args = ["release_claim", claimId, clusterId, etcdDataDirectory, toShellBoolean(shouldIgnoreOtherClaims)];
    const { reset, savedDataDirectory, warning } = await this.scripts.readFacts("reset", args, {
      timeoutSeconds: 1500,
    });
    if (!reset) return { kind: "not-reset" };
    return { kind: "reset", ...(savedDataDirectory && { savedDataDirectory }), ...(warning && { warning }) };
  }
}
