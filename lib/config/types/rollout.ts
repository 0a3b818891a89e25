import type { Duration } from "./components.ts";

export interface DrainSettings {
  /** How long a drain may take before the run stops. @default "5m" */
  timeout?: Duration;
  /** Replaces each pod's own grace period. */
  gracePeriod?: Duration;
  /** Deletes pods instead of evicting them, which ignores disruption budgets. @default false */
  disableEviction?: boolean;
  /** Also evicts pods that no controller would bring back. Without it such a pod stops the drain. @default false */
  force?: boolean;
}

/** A command to run once on each host, between a drain and an uncordon. */
export interface MaintenanceSettings {
  /** Change it to run the command again. A host that joins later does not run it. */
  id: string;
  /** A Bash command, run as root. */
  command?: string;
  /** Reboots after the command, and waits for the new boot. @default false */
  reboot?: boolean;
  /** How long the host may take to accept SSH connections again after the reboot. @default "20m" */
  rebootTimeout?: Duration;
}

/** How a disruptive change passes through a node. */
export interface RolloutSettings {
  /** How to drain, or `false` not to. */
  drain?: DrainSettings | false;
  /** A command to run once on each host. */
  maintenance?: MaintenanceSettings;
  /** A Bash command run as root on the node before it is drained, with `NODE_NAME` set. A failure stops the run. */
  beforeDrain?: string;
  /** A Bash command run as root on the node after a disruptive change, until it passes. The next node waits for it. A `drained` node runs it when it returns. */
  healthGate?: string;
}
