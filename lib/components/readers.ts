// The input and output of planning: SSH, and files on the machine that runs Pulumi. Under mocks there is none.
import * as pulumi from "@pulumi/pulumi";
import { existsSync } from "node:fs";
import { inspectBackup } from "../clients/inspect-backup.ts";
import type { ClusterConfig } from "../config/defaults.ts";
import type { NodeConfig } from "../config/node.ts";
import { connectHost } from "../host/connect.ts";
import type { ClusterPlan } from "../plan/cluster.ts";
import type { DeploymentReaders } from "../plan/deployment.ts";
import { createObservedNode } from "../plan/observed-node.ts";
import { getSshTarget } from "../policy/plan-input.ts";
import type { StoredCluster } from "../state/stored-cluster.ts";
import { UNKNOWN, UserError, type Diagnostic } from "../util/errors.ts";
import { observeNode } from "./observe.ts";
import { isMocked } from "./pulumi-internals.ts";

export function createReaders(
  config: ClusterConfig,
  stored: StoredCluster,
  getResource: (node: NodeConfig) => pulumi.Resource,
): DeploymentReaders {
  const isPreview = pulumi.runtime.isDryRun();
  return {
    async observeNode(node) {
      if (isMocked()) return createObservedNode(config, stored, node);
      const onWait = (): void => void pulumi.log.info("waiting for SSH", getResource(node), undefined, true);
      return observeNode({ config, stored, isPreview, onWait }, node);
    },
    async readHostFiles(observed, paths) {
      using host = await connectHost(getSshTarget(observed));
      return await host.readFiles(paths);
    },
    async inspectArchive(request) {
      return isMocked() ? undefined : inspectBackup(request);
    },
    async readSnapshotSummary(path) {
      if (isMocked()) return undefined;
      if (!existsSync(path))
        throw new UserError(`restore.from: ${path} does not exist on this machine. Copy the snapshot here.`);
      return inspectBackup(path);
    },
  };
}

export function validateSnapshotTarget({ snapshotStep }: ClusterPlan): Diagnostic[] {
  const path = snapshotStep?.willRun ? snapshotStep.step.spec.to : UNKNOWN;
  if (path === UNKNOWN || isMocked() || !existsSync(path)) return [];
  return [
    { path: "backup.fetch.to", message: `${path} exists, and a snapshot is never overwritten. Choose another path.` },
  ];
}
