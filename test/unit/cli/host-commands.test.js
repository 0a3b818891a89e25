// support-bundle and reset, with the real scripts on a fake host.
import assert from "node:assert/strict";
import { test } from "node:test";
import { collectHostFiles } from "../../../lib/cli/bundle-files.ts";
import { resetHost } from "../../../lib/cli/reset.ts";
import { createFakeHost, STATE } from "../shell/fake-host.js";

test("a bundle has the last two logs of the library's pods, and the error of a host that cannot be read", async (t) => {
  const host = await createFakeHost(t);
  for (const tool of ["ss", "df"]) host.fakeTool(tool, "exit 3");
  for (const run of [8, 9, 10]) host.write(`/var/log/pods/kube-system_etcd-n1_uid/etcd/${run}.log`, `run\0 ${run}\n`);
  host.write("/var/log/pods/kube-system_other-abc_uid/other/0.log", "private");
  const createNode = (name) => [name, { prepareStep: { spec: { name }, secrets: {} } }];
  const files = await collectHostFiles({ nodes: new Map(["n1", "n2"].map(createNode)) }, async ({ name }) => {
    if (name === "n2") throw new Error("no route");
    return host.client;
  });
  assert.deepEqual(
    Object.entries(files).filter(([path]) => /\/pods\/|\.error$/.test(path)),
    [
      ["hosts/n1/pods/etcd-n1_uid/etcd/9.log", "run 9\n"],
      ["hosts/n1/pods/etcd-n1_uid/etcd/10.log", "run 10\n"],
      ["hosts/n2/connection.error", "no route\n"],
    ],
  );
  assert.equal(files["hosts/n1/system/sockets.txt"], "(exit status 3)\n");
});

test("reset changes nothing until the cluster is abandoned and the node's name is confirmed", async (t) => {
  t.mock.method(console, "error", () => {});
  const host = await createFakeHost(t);
  const reset = (options) => resetHost(host.client, [], { host: "192.0.2.1", ...options });
  await assert.rejects(reset({ confirm: "n1" }), /--abandon-cluster c1/);
  await assert.rejects(reset({ abandonCluster: "c1", confirm: "yes" }), /"yes" is not the node's name, n1/);
  assert.ok(host.exists(`${STATE}/claims/first`));
  assert.equal(await reset({ abandonCluster: "c1", confirm: "n1" }), "n1 was reset.\n");
  assert.ok(!host.exists(STATE));
});
