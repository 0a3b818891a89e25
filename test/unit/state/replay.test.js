// Runs the program of each state that the format 1 release recorded, with that state, under Pulumi's mocks.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { isDeepStrictEqual } from "node:util";
import * as pulumi from "@pulumi/pulumi";
import * as library from "../../../lib/index.ts";
import { decodeStep } from "../../../lib/state/command-inputs.ts";
import { getFormat1Images, useFormat1Defaults } from "./format-1-defaults.js";
import { getUrnName, runProgram, unwrapSecrets } from "../components/mocks.js";

const FIXTURE_DIRECTORY = join(import.meta.dirname, "../../fixtures/states/format-1");
/** With any release, the next run on these states continues a rotation. Adoption starts one to encrypt Secrets. */
const MID_ROTATION = "mid-rotation.json";
const ADOPTION = "adoption.json";

/** By action: the file paths and step fields that this release changes on purpose. */
const INTENDED_CHANGES = {
  prepare: [
    // The host's scripts call kubectl and crictl.
    "spec.downloads",
  ],
  converge: [
    // It has the subnets and the DNS domain for the CSR approver, and etcd's data directory.
    "/var/lib/pulumi-kubeadm/services.env",
    // New on hosts with an etcd member.
    "/etc/systemd/system/pulumi-kubeadm-backup.service",
    "/etc/systemd/system/pulumi-kubeadm-backup.timer",
    "/etc/systemd/system/kubelet.service.d/20-etcd-guard.conf",
  ],
  // These two run after any node's step has run.
  establish: [
    "spec.dependencyDigest",
    // It closes GoBGP's admin port, delays its liveness probe, and has the pod network check's annotation.
    "/DaemonSet/kube-system/kube-router",
  ],
  "await-ready": ["spec.dependencyDigest"],
};

// default-versions.test.js covers the rollout of newer defaults.
useFormat1Defaults();

function createProgram({ args, code: { before, after, name } }) {
  const scope = { ...library, pulumi, opts: {}, exports: {} };
  const source = `${before}\nconst cluster = new Cluster(${JSON.stringify(name)}, args, opts);\n${after}`;
  return () =>
    new Function("args", ...Object.keys(scope), source)(
      { images: getFormat1Images(), ...structuredClone(args) },
      ...Object.values(scope),
    );
}

/** The names of the files and fields that differ between two inputs of a step. */
function listStepChanges(action, ...inputs) {
  const [previous, next] = inputs.map((commandInputs) => {
    const step = decodeStep(action, commandInputs);
    const listFields = (part) => Object.entries(step[part]).map(([key, value]) => [`${part}.${key}`, value]);
    return new Map([...listFields("spec"), ...listFields("secrets"), ...step.files.map((file) => [file.path, file])]);
  });
  return [...new Set([...previous.keys(), ...next.keys()])].filter(
    (key) => !isDeepStrictEqual(previous.get(key), next.get(key)),
  );
}

const listSecretPaths = (inputs) =>
  Object.entries({ ...inputs, ...inputs.environment })
    .flatMap(([key, value]) => (pulumi.runtime.isRpcSecret(value) ? [key] : []))
    .sort();

function assertSameResource(recorded, replayed, additionalChanges = []) {
  const name = getUrnName(recorded.urn);
  const getIdentity = ({ urn, deletedWith, protect = false, inputs = {} }) => {
    const { triggers, create, delete: deleteAction, interpreter } = unwrapSecrets(inputs);
    return {
      urn,
      deletedWith,
      protect,
      triggers,
      create,
      deleteAction,
      interpreter,
      secretPaths: listSecretPaths(inputs),
    };
  };
  assert.deepEqual(getIdentity(replayed), getIdentity(recorded));
  const [previous, next] = [recorded, replayed].map(({ inputs = {} }) => unwrapSecrets(inputs));
  const action = previous.create ?? previous.delete;
  const changes = action ? listStepChanges(action, previous, next) : [];
  assert.deepEqual(
    changes.filter((change) => ![...(INTENDED_CHANGES[action] ?? []), ...additionalChanges].includes(change)),
    [],
    name,
  );
  // Any other input of a Stash or of an unchanged step would update it.
  if (changes.length === 0) assert.deepEqual(next, { ...previous }, name);
}

/** Renames a recorded resource as the engine does, if `run` has registered one with its name as an alias. */
function applyAlias(resource, run) {
  const name = getUrnName(resource.urn);
  const [newName = name] = run.resources.entries().find(([, { aliasNames }]) => aliasNames.includes(name)) ?? [];
  return { ...resource, urn: resource.urn.slice(0, -name.length) + newName };
}

/** Returns a function that lists the recorded resources that a run must register again, and a function that previews the program on a state. */
function loadFixture(fileName) {
  const fixture = JSON.parse(readFileSync(join(FIXTURE_DIRECTORY, fileName), "utf8"));
  return {
    listRecorded: (run) =>
      fixture.resources
        .map((resource) => applyAlias(resource, run))
        .filter(({ type, urn }) => !/^pulumi:(pulumi|providers):/.test(type) && !urn.endsWith("-trust")),
    runPreview: (previousRun) =>
      runProgram(createProgram(fixture), {
        state: [...(previousRun?.resources.values() ?? fixture.resources)],
        isPreview: true,
      }),
  };
}

const decodeClusterStep = ({ resources }) => decodeStep("establish", unwrapSecrets(resources.get("k-cluster").inputs));
const listHeadlines = ({ logLines }) => logLines.filter((line) => /^\S.* will /.test(line));
const getInputsByName = ({ resources }) => new Map(resources.entries().map(([name, { inputs }]) => [name, inputs]));

for (const fileName of readdirSync(FIXTURE_DIRECTORY).filter((name) => ![MID_ROTATION, ADOPTION].includes(name)))
  test(`the state ${fileName} opens with nothing replaced or restarted, and a second run changes nothing`, async () => {
    const { listRecorded, runPreview } = loadFixture(fileName);
    const first = await runPreview();
    const recorded = listRecorded(first);
    assert.deepEqual([...first.resources.keys()].sort(), recorded.map(({ urn }) => getUrnName(urn)).sort());
    for (const resource of recorded) assertSameResource(resource, first.resources.get(getUrnName(resource.urn)));
    assert.ok(listHeadlines(first).length > 0);
    assert.deepEqual(
      listHeadlines(first).filter((line) => !line.endsWith(" will restart nothing")),
      [],
    );
    assert.deepEqual(getInputsByName(await runPreview(first)), getInputsByName(first));
  });

test("a format 1 rotation continues, and drops the old encryption key only after Secrets are rewritten again", async () => {
  const { listRecorded, runPreview } = loadFixture(MID_ROTATION);
  const first = await runPreview();
  const recorded = listRecorded(first);
  const { kept, dropped } = Object.groupBy(recorded, ({ urn }) =>
    first.resources.has(getUrnName(urn)) ? "kept" : "dropped",
  );
  assert.deepEqual(dropped.map(({ urn }) => getUrnName(urn)).sort(), ["k-etcdCa-0", "k-frontProxyCa-0"]);
  assert.equal(first.resources.size, kept.length);
  const keyFields = ["spec.keyVersions", "secrets.acceptedKeys", "spec.rewrittenKeyDigest"];
  for (const resource of kept) assertSameResource(resource, first.resources.get(getUrnName(resource.urn)), keyFields);
  assert.deepEqual(listHeadlines(first), ["cp1 will restart etcd, kube-apiserver, kube-controller-manager"]);

  const { spec, runOptions } = decodeClusterStep(first);
  assert.deepEqual([spec.keyVersions.encryption, runOptions.shouldRewriteSecrets], [["1", "0"], true]);
  const second = await runPreview(first);
  assert.deepEqual(decodeClusterStep(second).spec.keyVersions, { ...spec.keyVersions, encryption: ["1"] });
  assert.deepEqual(second.resources.get("k-encryption-0").inputs, first.resources.get("k-encryption-0").inputs);
  assert.deepEqual(getInputsByName(await runPreview(second)), getInputsByName(second));
});

test("a format 1 adoption opens with nothing replaced or restarted, and Secrets are rewritten again", async () => {
  const { listRecorded, runPreview } = loadFixture(ADOPTION);
  const first = await runPreview();
  const recorded = listRecorded(first);
  assert.deepEqual([...first.resources.keys()].sort(), recorded.map(({ urn }) => getUrnName(urn)).sort());
  for (const resource of recorded)
    assertSameResource(resource, first.resources.get(getUrnName(resource.urn)), ["spec.rewrittenKeyDigest"]);
  assert.deepEqual(listHeadlines(first), ["cp1 will restart nothing"]);
  const { spec, runOptions } = decodeClusterStep(first);
  assert.deepEqual([spec.keyVersions.encryption, runOptions.shouldRewriteSecrets], [["0", "plain"], true]);
  const second = await runPreview(first);
  assert.deepEqual([decodeClusterStep(second).spec.keyVersions.encryption, listHeadlines(second)], [["0"], []]);
  assert.deepEqual(getInputsByName(await runPreview(second)), getInputsByName(second));
});
