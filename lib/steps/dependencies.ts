import type { HostClient } from "../host/host-client.ts";
import type { SshTarget } from "../host/ssh-config.ts";
import type { RemovalContext } from "../state/removal-context.ts";

/** All that a step uses outside its input, but for the clock in `util/clock.ts`. The simulator replaces these. */
export interface StepDependencies {
  /** Accepts only the pinned host keys. `criSocket` is for a host that has not recorded its own yet. */
  connectHost(target: SshTarget, criSocket?: string): Promise<HostClient>;
  /** Shows a line as the resource's status. */
  logProgress(line: string): void;
  /** What the step's last create or update returned. */
  previousOutput?: string;
  readRemovalContext(clusterId: string): RemovalContext | undefined;
  /** The addresses in `PULUMI_KUBEADM_FORGET_HOSTS`, which the operator declares to be permanently gone. */
  forgottenAddresses: string[];
}
