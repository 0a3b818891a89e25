// Parses what facts.sh prints.
import type { RestartTarget } from "../config/node.ts";
import { normalizeHost } from "../util/network.ts";
import { parseMemberList, type EtcdMember, type MemberList } from "./etcd-members.ts";
import type { EtcdFacts, HostFacts, HostState } from "./host-state.ts";
import { parseOsFacts } from "./os-facts.ts";
import { selectFacts, splitLines, splitWords, type RawFacts } from "./raw-facts.ts";
import { parseRuntimeFacts } from "./runtime-facts.ts";
import type { ScriptFile } from "./scripts.ts";

/** Format 1 stores only the last maintenance ID, with this suffix between the command and the reboot. */
const FORMAT_1_PENDING_SUFFIX = " (before its reboot)";
const RESOLVED_CONF = "/run/systemd/resolve/resolv.conf";

function parseFingerprints(list?: string): Map<string, string> {
  return new Map(splitLines(list).map((line) => [line.slice(line.indexOf(" ") + 1), line.slice(0, line.indexOf(" "))]));
}

/** An ID is stored as a JSON string, so that any ID is one line. */
export const encodeId = (id: string): string => JSON.stringify(id);
const decodeIds = (list?: string): string[] => splitLines(list).map((line) => JSON.parse(line) as string);

function parseMaintenance(state: RawFacts): Pick<HostState, "completedMaintenanceIds" | "pendingRebootMaintenanceId"> {
  const completedIds = new Set(decodeIds(state["completed-maintenances"]));
  const pendingIds = decodeIds(state["pending-reboot-maintenance"]);
  const format1Value = state.maintenance;
  if (format1Value?.endsWith(FORMAT_1_PENDING_SUFFIX))
    pendingIds.push(format1Value.slice(0, -FORMAT_1_PENDING_SUFFIX.length));
  else if (format1Value !== undefined) completedIds.add(format1Value);
  return {
    completedMaintenanceIds: [...completedIds],
    pendingRebootMaintenanceId: pendingIds.find((id) => !completedIds.has(id)),
  };
}

/** Whether the host has exactly `scriptFiles`, and has restarted its services since it got them. */
export function hasCurrentScripts(facts: RawFacts, scriptFiles: ScriptFile[]): boolean {
  const installedLines = new Set(splitLines(facts.scriptHashes));
  return (
    facts.scriptsPending === undefined &&
    installedLines.size === scriptFiles.length &&
    scriptFiles.every(({ name, sha256 }) => installedLines.has(`${sha256}  ${name}`))
  );
}

export function parseHostState(facts: RawFacts, scriptFiles: ScriptFile[]): HostState {
  const state: RawFacts = selectFacts(facts, "state:");
  const kubeconfigCerts = Object.entries(selectFacts(facts, "kubeconfigCert:")).map(([path, data]) => [
    path,
    Buffer.from(data, "base64").toString(),
  ]);
  return {
    clusterId: state.cluster || undefined,
    nodeName: state.node,
    address: state.address,
    hostname: facts.hostname ?? "",
    machineId: facts.machineId?.trim(),
    claims: Object.entries(selectFacts(facts, "claim:")).map(([fileName, machine]) => ({
      id: fileName.replace(/\.pending$/, ""),
      machine,
    })),
    isDirty: state.dirty !== undefined,
    isResetIncomplete: state["reset-incomplete"] !== undefined,
    areScriptsCurrent: hasCurrentScripts(facts, scriptFiles),
    initialCluster: state.founders,
    isInitialized: state.established !== undefined,
    restoreId: state.restored,
    stagedRestoreId: state["staged-restore"],
    isRestorePending: facts.restorePending !== undefined,
    completedRestoreIds: decodeIds(state["completed-restores"]),
    isSuperseded: Boolean(state.superseded),
    ...parseMaintenance(state),
    recordedFingerprints: parseFingerprints(state.record),
    fingerprints: parseFingerprints(facts.fingerprints),
    unhealthyComponents: splitWords(facts.unhealthyComponents) as RestartTarget[],
    configurationDrift: splitLines(facts.configurationDrift),
    kubeletClientCert: facts["kubeletCert:client"],
    kubeletServingCert: facts["kubeletCert:server"],
    kubeletVersion: /\d+\.\d+\.\d+[^/\s]*/.exec(facts.kubeletVersion ?? "")?.[0],
    hasBootstrapKubeconfig: facts.bootstrapKubeconfig !== undefined,
    hasEtcdData: facts.etcdData !== undefined,
    files: selectFacts(facts, "file:"),
    kubeconfigCerts: Object.fromEntries(kubeconfigCerts) as Record<string, string>,
  };
}

/** What the host's own member reports. It is undefined if that member did not answer. */
export function parseEtcdReplies(
  facts: RawFacts,
): (Omit<EtcdFacts, "members"> & { members: EtcdMember[] }) | undefined {
  const [memberList, status] = (facts.etcdReplies ?? "").split("\t");
  if (!memberList) return undefined;
  const {
    version,
    dbSize = 0,
    dbSizeInUse,
    errors = [],
  } = JSON.parse(status || "{}") as { version?: string; dbSize?: string; dbSizeInUse?: string; errors?: string[] };
  const otherAlarms = errors.flatMap((entry) => /\balarm:\s*(?!NOSPACE\b)(\w+)/.exec(entry)?.[1] ?? []);
  return {
    members: parseMemberList(JSON.parse(memberList) as MemberList),
    version,
    databaseSizeBytes: Number(dbSize),
    ...(dbSizeInUse && { databaseInUseBytes: Number(dbSizeInUse) }),
    ...(otherAlarms.length > 0 && { otherAlarms }),
    // The status lists each alarm in protobuf's text format. The alarm endpoint would need quorum, and writes to the log.
    hasNoSpaceAlarm: errors.some((entry) => /\balarm:\s*NOSPACE\b/.test(entry)),
  };
}

export const parseNameServers = (resolvConf = ""): string[] =>
  [...resolvConf.matchAll(/^\s*nameserver\s+(\S+)/gm)].map(([, server]) => server!);

/** The facts about the machine itself. `address` is the node's address. */
export function parseMachineFacts(
  facts: RawFacts,
  address: string,
): Omit<HostFacts, keyof HostState | "clockSkewSeconds" | "etcd"> {
  const interfaces = splitLines(facts.addresses)
    .map(splitWords)
    .map(([, name, , cidr = ""]) => ({ name, address: normalizeHost(cidr.split("/")[0]!) }));
  const usesStubResolver =
    facts.resolvedConf !== undefined && parseNameServers(facts.resolvConf).includes("127.0.0.53");
  const getMemoryMiB = (field: string): number =>
    Number(new RegExp(`${field}: *(\\d+)`).exec(facts.memory ?? "")?.[1]) / 1024;
  const fileSystemRows = splitLines(facts.freeDisk).slice(1);
  const { runtime, properties, labelsContainers } = parseRuntimeFacts(facts);
  const os = parseOsFacts(facts);
  return {
    hostProperties: {
      ...properties,
      resolvConf: usesStubResolver ? RESOLVED_CONF : undefined,
      caDirectories: splitWords(facts.caDirectories),
      interface: interfaces.find((entry) => entry.address === address)?.name,
      ...("readOnlyUsr" in facts && { isUsrReadOnly: true }),
      ...("readOnlyUsrLocal" in facts && { binDirectory: "/opt/bin" }),
      ...(os.isSelinuxEnforcing && labelsContainers && { areContainersConfined: true }),
    },
    architecture: facts.architecture ?? "",
    cpuCount: Number(facts.cpuCount),
    memoryMiB: getMemoryMiB("MemTotal"),
    freeDiskMiB: Math.min(...fileSystemRows.map((row) => Number(splitWords(row)[3]) / 1024)),
    missingTools: splitWords(facts.missingTools),
    swapExcessMiB: getMemoryMiB("SwapTotal") - getMemoryMiB("SwapFree") - getMemoryMiB("MemAvailable"),
    addresses: interfaces.map((entry) => entry.address),
    listeningPorts: splitLines(facts.listeningSockets).map((line) => parseInt(splitWords(line)[1]!.split(":")[1]!, 16)),
    cgroups: {
      isV1: facts.cgroupControllers === undefined,
      hasMemoryController: splitWords(facts.cgroupControllers).includes("memory") || "cgroupV1Memory" in facts,
    },
    nameServers: parseNameServers(usesStubResolver ? facts.resolvedConf : facts.resolvConf),
    os,
    hasKubeletKubeconfig: "kubeletKubeconfig" in facts,
    kubeletDefaults: facts.kubeletDefaults?.trimEnd() ?? "",
    systemdEnvironment: Object.fromEntries(
      splitLines(facts.systemdEnvironment).map((line) => line.split(/=(.*)/, 2) as [string, string]),
    ),
    runtime,
  };
}
