// What newer default versions do to the states that the format 1 release recorded.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { BootstrapToken, Cluster, EtcdCluster } from "../../../lib/index.ts";
import { decodeStep } from "../../../lib/state/command-inputs.ts";
import { getUrnName, runProgram, unwrapSecrets } from "../components/mocks.js";

const readFixture = (name) =>
  JSON.parse(readFileSync(join(import.meta.dirname, `../../fixtures/states/format-1/${name}.json`), "utf8"));
const runPreview = (program, state) => runProgram(program, { state, isPreview: true });

function listSteps(resources, action) {
  return [...resources]
    .map(({ urn, inputs = {} }) => ({ name: getUrnName(urn), inputs: unwrapSecrets(inputs) }))
    .filter(({ inputs }) => inputs.create === action)
    .sort((a, b) => a.name.localeCompare(b.name))
    .map(({ inputs }) => decodeStep(action, inputs));
}

test("an existing cluster gets newer images as a rollout that preview shows", async () => {
  const { args, resources } = readFixture("create-highly-available");
  const { logLines } = await runPreview(() => new Cluster("k", args), resources);
  assert.match(logLines.join("\n"), /etcd.yaml: image: \S+:3.5.26-0 => \S+:3.5.33-0/);
  assert.match(logLines.join("\n"), /haproxy.yaml: image: \S+:3.2.9-alpine => \S+:3.2.21-alpine/);
});

test("existing user data changes with a runtime version that is set, and not with a newer default", async () => {
  const { args, resources } = readFixture("tokens");
  const listUserData = (state) => listSteps(state, "grant-token").map(({ secrets }) => secrets.userData);
  const previewUserData = async (change) => {
    const program = () =>
      new BootstrapToken("extra", { cluster: new Cluster("k", { ...args, ...change }), ttl: "876000h" });
    return listUserData((await runPreview(program, resources)).resources.values());
  };
  assert.match(listUserData(resources)[0].text, /^#cloud-config/);
  assert.deepEqual(await previewUserData({}), listUserData(resources));
  assert.notDeepEqual(await previewUserData({ runtime: { containerd: "2.3.9" } }), listUserData(resources));
});

test("an EtcdCluster with no kubernetesVersion keeps its version, and a new one gets the default", async () => {
  const { args, resources } = readFixture("dedicated-etcd");
  const listVersions = (state) =>
    listSteps(state, "converge").flatMap(({ spec }) => (spec.role === "etcd" ? [spec.kubeletVersion] : []));
  const previewVersions = async (state) => {
    const members = { e1: { address: "10.77.0.61" } };
    const run = await runPreview(() => new EtcdCluster("store", { ssh: args.ssh, members }), state);
    return listVersions(run.resources.values());
  };
  assert.deepEqual(await previewVersions(resources), ["1.33.4"]);
  assert.deepEqual(await previewVersions([]), ["1.37.3"]);
});
