// What the hosts and Nodes show against a version. A preview checks the same against the program's settings.
import coerce from "semver/functions/coerce.js";
import { KUBELET_CONFIG, KUBELET_FLAGS } from "../config/paths.ts";
import { getEtcdLine, getRelease, hasFeature, listRemovedFlags } from "../config/versions.ts";
import type { HostFacts } from "../host/host-state.ts";
import { validateManifestFlags } from "../policy/final-config.ts";
import type { RegisteredNode } from "../policy/plan-input.ts";
import { describeSkewViolation } from "../policy/unlisted-nodes.ts";
import { tryParseYaml } from "../util/yaml.ts";
import { formatList, type Finding } from "./findings.ts";

export interface UpgradeHost {
  name: string;
  facts: HostFacts;
  /** False if its pool or its own setting holds its kubelet at another version than the cluster's. */
  followsCluster: boolean;
}

function validateKubelet({ files, kubeletDefaults, cgroups }: HostFacts, version: string): string[] {
  const flagText = `${files[KUBELET_FLAGS] ?? ""}\n${kubeletDefaults}`;
  const removedFlags = listRemovedFlags("kubelet", version).filter((name) =>
    new RegExp(`^[^#]*--${name}(?![\\w-])`, "m").test(flagText),
  );
  const refusesCgroups =
    cgroups.isV1 &&
    hasFeature(version, "refusesCgroupV1") &&
    tryParseYaml<{ failCgroupV1?: boolean }>(files[KUBELET_CONFIG])?.failCgroupV1 !== false;
  return [
    ...removedFlags.map((name) => `the kubelet no longer accepts --${name}. Remove it.`),
    ...(refusesCgroups
      ? ["the kubelet refuses cgroup v1. Boot with cgroup v2, or set kubelet.failCgroupV1 to false."]
      : []),
  ];
}

function validateEtcd({ etcd }: HostFacts, version: string): string[] {
  const { minUpgradeSource } = getEtcdLine(getRelease(version).etcd);
  const isUnsafe = minUpgradeSource && etcd?.version && coerce(etcd.version)!.compare(minUpgradeSource) < 0;
  return isUnsafe
    ? [`etcd is ${etcd.version}. Run pulumi up with etcd ${minUpgradeSource} or a later patch release first.`]
    : [];
}

/** Nodes with the same blocker share one finding. */
export function findHostBlockers(hosts: UpgradeHost[], nodes: RegisteredNode[], version: string): Finding[] {
  const hostEntries = hosts.flatMap(({ name, facts, followsCluster }) =>
    [
      ...validateManifestFlags(facts.files, version),
      ...validateEtcd(facts, version),
      ...(followsCluster ? validateKubelet(facts, version) : []),
    ].map((message) => ({ name, message })),
  );
  const skewEntries = nodes.flatMap(({ name, kubeletVersion }) => {
    const violation = kubeletVersion && describeSkewViolation(kubeletVersion, version);
    return violation ? [{ name, message: `${violation}. Upgrade or replace the node first.` }] : [];
  });
  return [...Map.groupBy([...hostEntries, ...skewEntries], ({ message }) => message)].map(([message, entries]) => ({
    severity: "error",
    message: `${formatList(entries.map(({ name }) => name))}: ${message}`,
  }));
}
