// Logs a plan's warnings, and in a preview its description.
import * as pulumi from "@pulumi/pulumi";
import type { ClusterPlan } from "../plan/cluster.ts";
import { describeClusterPlan } from "../plan/cluster-summary.ts";
import type { NodePlan } from "../plan/node.ts";
import { findPreparedStep } from "../plan/observed-node.ts";
import { describeNodePlans } from "../plan/summary.ts";
import { formatNameList } from "../util/name-list.ts";

function logDescription(describe: () => string[], resource: pulumi.Resource): void {
  const lines = pulumi.runtime.isDryRun() ? describe() : [];
  if (lines.length > 0) void pulumi.log.info(lines.join("\n"), resource);
}

function warnIfUnreachable(plan: NodePlan, resource: pulumi.Resource): void {
  const { node, unreachableReason } = plan.observed;
  if (!unreachableReason || !findPreparedStep(plan.observed)) return;
  const consequence = plan.reconcileStep?.willRun ? ", and pulumi up would stop" : "";
  void pulumi.log.warn(
    `${node.name} is unreachable, so it was not checked${consequence}: ${unreachableReason}`,
    resource,
  );
}

function reportNodes(plans: NodePlan[], resource: pulumi.Resource): void {
  const warnings = plans.flatMap(({ observed, warnings }) =>
    warnings.map((text) => ({ name: observed.node.name, text })),
  );
  for (const [text, group] of Map.groupBy(warnings, (warning) => warning.text))
    void pulumi.log.warn(`${formatNameList(group.map(({ name }) => name))}: ${text}`, resource);
  logDescription(() => describeNodePlans(plans), resource);
}

/** Reports the nodes of one cluster together, so that those with the same change or warning are listed once. */
export class NodeReporter {
  readonly #cluster: pulumi.Resource;
  readonly #plans: NodePlan[] = [];
  #pendingCount = 0;

  constructor(cluster: pulumi.Resource) {
    this.#cluster = cluster;
  }

  add(planned: Promise<{ plan: NodePlan }>, resource: pulumi.Resource): void {
    this.#pendingCount++;
    const collectPlan = ({ plan }: { plan: NodePlan }): void => {
      warnIfUnreachable(plan, resource);
      this.#plans.push(plan);
    };
    // The caller reports a rejection.
    void planned.then(collectPlan, () => undefined).then(() => this.#flush());
  }

  #flush(): void {
    // In an `up`, a worker's arguments may be unknown until the cluster exists, and warnings must not wait for that.
    if (--this.#pendingCount > 0 && pulumi.runtime.isDryRun()) return;
    reportNodes(this.#plans.splice(0), this.#cluster);
  }
}

export function reportCluster(plan: ClusterPlan, declaredNames: string[], resource: pulumi.Resource): void {
  for (const warning of plan.warnings) void pulumi.log.warn(warning, resource);
  logDescription(() => describeClusterPlan(plan, declaredNames), resource);
}
