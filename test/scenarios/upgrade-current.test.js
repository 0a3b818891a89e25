// One cluster through every supported minor.
import assert from "node:assert/strict";
import { test } from "node:test";
import { assertMembers, assertNodes, assertPodsWork, callEtcd, deployWeb } from "../lab/checks.js";
import { waitUntil } from "../lab/lab.js";
import { HA_HOSTS, setUpScenario } from "../lab/scenario.js";
import { runWhileWriting } from "../lab/writer.js";

const VERSIONS = ["1.34.3", "1.35.8", "1.36.7", "1.37.3"];
const CONTROL_PLANES = HA_HOSTS.slice(0, 3);
process.env.LAB_VERSIONS = VERSIONS.join(" ");

const stack = setUpScenario(
  HA_HOSTS,
  { kubernetesVersion: VERSIONS[0] },
  { labOptions: [`--kubernetes=${VERSIONS.at(-1)}`] },
);

test("1.34 to 1.37, across etcd 3.7, fails no request and keeps the etcd members", async (t) => {
  const [serviceAddress, members] = await Promise.all([deployWeb(stack), assertMembers(CONTROL_PLANES)]);
  const { writtenNames, writeErrors, serviceErrors, slowestWriteMs } = await runWhileWriting(
    stack,
    { host: "w1", serviceAddress },
    async () => {
      for (const kubernetesVersion of VERSIONS.slice(1)) {
        await stack.up({ kubernetesVersion });
        await assertNodes(stack, HA_HOSTS, kubernetesVersion);
      }
    },
  );
  t.diagnostic(`${writtenNames.length} writes, of which the slowest took ${slowestWriteMs} ms`);
  assert.deepEqual({ writeErrors, serviceErrors }, { writeErrors: [], serviceErrors: [] });
  assert.deepEqual(await assertMembers(CONTROL_PLANES), members);
  await waitUntil(async () => assert.equal((await callEtcd("cp1", "maintenance/status")).storageVersion, "3.7.0"));
  await assertPodsWork(stack, HA_HOSTS);
  await stack.assertNoChanges();
});
