import assert from "node:assert/strict";
import { test } from "node:test";
import { assertMembers, assertPodsWork, callEtcd } from "../lab/checks.js";
import { bootHosts, declareNodes, runOnHost } from "../lab/lab.js";
import { setUpScenario } from "../lab/scenario.js";
import { runWhileWriting } from "../lab/writer.js";

const stack = setUpScenario(["cp1", "e1", "e2", "e3"], {}, { shouldDeploy: false });
const declareEtcd = (members, etcdArgs = {}) =>
  (stack.code.before = `const { ssh, downloads, kubernetesVersion } = args;
    args.etcd = { external: new EtcdCluster("store", { ssh, downloads, kubernetesVersion, ...${JSON.stringify({ members: declareNodes(...members), ...etcdArgs })} }).client };`);

test("a cluster keeps its data in an EtcdCluster of the same stack", async () => {
  declareEtcd(["e1", "e2", "e3"]);
  await stack.preview();
  await stack.up();
  await assertMembers(["e1", "e2", "e3"]);
  await assertPodsWork(stack, ["cp1"]);
  await runOnHost("cp1", "test ! -e /etc/kubernetes/manifests/etcd.yaml");
  await stack.assertNoChanges();
});

test("preflight names client files that a control plane lacks", async () => {
  const external = {
    endpoints: ["https://10.77.0.61:2379"],
    caFile: "/etc/a.crt",
    certFile: "/etc/b.crt",
    keyFile: "/etc/b.key",
  };
  stack.code.before += `args.etcd = ${JSON.stringify({ external })};`;
  await stack.assertPreviewFails(
    {},
    /cp1 .*\[ExternalEtcdClientCertificates\] it lacks \/etc\/a.crt, \/etc\/b.crt, \/etc\/b.key/,
  );
});

test("a member is replaced, etcd upgraded to 3.6 and its CA rotated, with no write lost", async () => {
  const { cluster } = await assertMembers(["e1", "e2", "e3"]);
  await bootHosts(["e4"]);
  await runWhileWriting(stack, { host: "cp1" }, async () => {
    const upgraded = { kubernetesVersion: "1.34.3" };
    for (const etcdArgs of [{}, upgraded, { ...upgraded, rotate: { etcdCa: 1 } }]) {
      declareEtcd(["e2", "e3", "e4"], etcdArgs);
      await stack.up();
    }
  });
  assert.equal((await assertMembers(["e2", "e3", "e4"])).cluster, cluster);
  assert.match((await callEtcd("e4", "maintenance/status")).version, /^3\.6\./);
  assert.match(await stack.destroy(), /e4: reset; etcd data/);
});
