// The library's systemd units on control planes and etcd hosts: renewal, snapshots and kubelet certificate approval.
import { getBackupSchedule } from "../config/backup.ts";
import { getEtcdDataDirectory, type ClusterConfig } from "../config/defaults.ts";
import { createHostFile, type HostFile, type NodeConfig } from "../config/node.ts";
import { BINARIES_DIR, STATE_DIR, UNITS_DIR } from "../config/paths.ts";
import { parseDurationSeconds } from "../util/duration.ts";
import { renderEnvironmentFile, renderUnit } from "./systemd.ts";

/** systemd reads this file at every start of a script, so a change to it needs no restart. */
const ENVIRONMENT_FILE = `${STATE_DIR}/services.env`;

/** It takes effect at the kubelet's next start, so installing it restarts nothing. */
const ETCD_GUARD_DROP_IN = createHostFile(
  `${UNITS_DIR}/kubelet.service.d/20-etcd-guard.conf`,
  renderUnit({ Service: { ExecStartPre: `-/bin/bash ${BINARIES_DIR}/scripts/etcd-guard.sh` } }),
  [],
  "644",
);

/** Renders the units that run the script `name`. Without `timer`, the script restarts whenever it exits. */
export function renderServiceUnits(name: string, timer?: Record<string, string>): HostFile[] {
  const renderUnitFile = (unitType: string, sections: Parameters<typeof renderUnit>[0]): HostFile =>
    createHostFile(`${UNITS_DIR}/pulumi-kubeadm-${name}.${unitType}`, renderUnit(sections), ["services"], "644");
  const service = { EnvironmentFile: ENVIRONMENT_FILE, ExecStart: `/bin/bash ${BINARIES_DIR}/scripts/${name}.sh` };
  if (timer) {
    return [
      renderUnitFile("service", { Service: { ...service, Type: "oneshot" } }),
      renderUnitFile("timer", { Timer: timer, Install: { WantedBy: "timers.target" } }),
    ];
  }
  return [
    renderUnitFile("service", {
      Unit: { StartLimitIntervalSec: "0" },
      Service: { ...service, Restart: "always", RestartSec: "1" },
      Install: { WantedBy: "multi-user.target" },
    }),
  ];
}

/** `peerNames` are all hosts with the role of `node`, including `node`. Each gets its own renewal window. */
export function renderServiceFiles(config: ClusterConfig, node: NodeConfig, peerNames: string[]): HostFile[] {
  const lifetimeSeconds = parseDurationSeconds(config.certificateValidityPeriod);
  const windowSeconds = Math.round(Math.min(3600, Math.max(20, lifetimeSeconds / 3 / (peerNames.length + 1))));
  const hasApprover = node.role === "control-plane";
  const hasEtcd = !config.etcd?.external;
  const { backup, networking } = config;
  const schedule = getBackupSchedule(backup);
  const variables = {
    NODE_NAME: node.name,
    LIFETIME: Math.round(lifetimeSeconds),
    TURN_SECONDS: windowSeconds,
    TURN: peerNames.toSorted().indexOf(node.name),
    TURNS: peerNames.length,
    BACKUP_DIR: backup.dir,
    BACKUP_KEEP: backup.keep,
    ...(hasEtcd && { ETCD_DATA_DIR: getEtcdDataDirectory(config) }),
    ...(hasApprover && {
      SERVICE_SUBNET: networking.serviceSubnet,
      POD_SUBNET: networking.podSubnet,
      DNS_DOMAIN: networking.dnsDomain,
      ...(config.kubelet?.port && { KUBELET_PORT: config.kubelet.port }),
    }),
  };
  const renewalInterval = `${Math.round(windowSeconds / 4)}s`;
  return [
    createHostFile(
      ENVIRONMENT_FILE,
      renderEnvironmentFile(Object.entries(variables).map(([name, value]) => ({ name, value: String(value) }))),
    ),
    ...renderServiceUnits("renew", {
      OnActiveSec: renewalInterval,
      OnUnitInactiveSec: renewalInterval,
      AccuracySec: "1s",
    }),
    ...(schedule && hasEtcd
      ? renderServiceUnits("backup", { OnCalendar: schedule, Persistent: "true", AccuracySec: "1s" })
      : []),
    ...(hasApprover ? renderServiceUnits("approve") : []),
    ...(hasEtcd ? [ETCD_GUARD_DROP_IN] : []),
  ];
}
