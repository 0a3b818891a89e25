// The read-only operations of a `HostClient`.
import { OPTIONAL_CA_DIRS } from "../config/node.ts";
import { HostError } from "./errors.ts";
import { parseEtcdReplies, parseHostState, parseMachineFacts } from "./facts.ts";
import type { HostClient } from "./host-client.ts";
import type { EtcdFacts, HostFacts, HostState } from "./host-state.ts";
import { selectFacts, splitWords, type RawFacts } from "./raw-facts.ts";
import type { ScriptRunner } from "./script-runner.ts";

const RESET_TIMEOUT_SECONDS = 120;

export async function readFiles(scripts: ScriptRunner, paths: string[]): Promise<Record<string, string>> {
  return selectFacts(await scripts.readFacts("machine", ["read_files", ...paths]), "file:");
}

export async function readHostState(
  scripts: ScriptRunner,
  {
    etcdDataDirectory = "",
    fingerprintPaths = [],
    contentPaths = [],
    shouldWaitForReset,
  }: Parameters<HostClient["readState"]>[0] = {},
): Promise<HostState> {
  if (shouldWaitForReset)
    await scripts.call("facts", ["wait_for_reset", String(RESET_TIMEOUT_SECONDS)], {
      timeoutSeconds: RESET_TIMEOUT_SECONDS + 30,
    });
  const args = [etcdDataDirectory, String(contentPaths.length), ...contentPaths, ...fingerprintPaths];
  return parseHostState(await scripts.readFacts("facts", ["read_host_state", ...args]), scripts.listScriptFiles());
}

async function readEtcdFacts(scripts: ScriptRunner, facts: RawFacts): Promise<EtcdFacts | undefined> {
  const etcd = parseEtcdReplies(facts);
  if (!etcd) return undefined;
  const urls = etcd.members.flatMap(({ clientUrls }) => clientUrls);
  const statuses = urls.length > 0 ? splitWords(await scripts.call("facts", ["probe_etcd_members", ...urls])) : [];
  if (statuses.length !== urls.length)
    throw new HostError(scripts.target, "curl failed, so the health of the etcd members is unknown");
  const healthyUrls = urls.filter((_, index) => statuses[index] === "200");
  return {
    ...etcd,
    members: etcd.members.map(({ name, address, isLearner, clientUrls }) => ({
      name,
      address,
      isLearner,
      isHealthy: clientUrls.some((url) => healthyUrls.includes(url)),
    })),
  };
}

export async function readHostFacts(
  scripts: ScriptRunner,
  { address, etcdDataDirectory, bootTimeoutSeconds }: Parameters<HostClient["gatherFacts"]>[0],
): Promise<HostFacts> {
  if (bootTimeoutSeconds)
    await scripts.call("facts", ["wait_for_boot", address, String(Math.ceil(bootTimeoutSeconds))], {
      timeoutSeconds: 2 * bootTimeoutSeconds + 30,
    });
  const startedAtSeconds = Date.now() / 1000;
  const args = ["gather_facts", etcdDataDirectory, String(RESET_TIMEOUT_SECONDS), ...OPTIONAL_CA_DIRS];
  const facts = await scripts.readFacts("facts", args, { timeoutSeconds: RESET_TIMEOUT_SECONDS + 60 });
  // The host read its clock at some time during the call, so only the distance from that interval is skew.
  const hostSeconds = Number(facts.clock);
  const clockSkewSeconds =
    hostSeconds < startedAtSeconds ? hostSeconds - startedAtSeconds : Math.max(0, hostSeconds - Date.now() / 1000);
  return {
    ...parseHostState(facts, scripts.listScriptFiles()),
    ...parseMachineFacts(facts, address),
    clockSkewSeconds,
    etcd: await readEtcdFacts(scripts, facts),
  };
}
