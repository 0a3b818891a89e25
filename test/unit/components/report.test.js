import assert from "node:assert/strict";
import { test } from "node:test";
import * as pulumi from "@pulumi/pulumi";
import { Cluster, WorkerNode } from "../../../lib/index.ts";
import { ARGS, SINGLE_NODE } from "../plan/helpers.js";
import { runProgram } from "./mocks.js";

test("a preview groups the workers that are planned late with the others", async () => {
  const program = () => {
    const cluster = new Cluster("k", { ...ARGS, controlPlanes: SINGLE_NODE.controlPlanes });
    for (const number of [3, 4])
      new WorkerNode(`w${number}`, { cluster, address: pulumi.output(`192.0.2.2${number}`) });
  };
  const { logLines } = await runProgram(program, { isPreview: true });
  assert.deepEqual(
    logLines.filter((line) => line.includes("will join")),
    ["cp1 will join the cluster", "w1 to w4 will join the cluster"],
  );
});
