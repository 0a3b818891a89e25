// Checks and preview lines that depend on what a node finally runs.
import assert from "node:assert/strict";
import { test } from "node:test";
import { validateCluster } from "../../../lib/config/validate.ts";
import { generatePrivateKey, issueCertificate, listOrganizations } from "../../../lib/pki/certificates.ts";
import {
  applyPlan,
  ARGS,
  createAppliedState,
  createHostFacts,
  formatErrors,
  observeCluster,
  planRun,
  SINGLE_NODE,
} from "./helpers.js";

async function listErrors(settings, fields) {
  const cp1 = { facts: createHostFacts(ARGS.controlPlanes.cp1.address, fields) };
  return formatErrors(await planRun({ ...SINGLE_NODE, ...settings }, undefined, { observations: { cp1 } }));
}

test("another manifest conflicts only with a pod that the library runs on that host", async () => {
  const files = { "/etc/kubernetes/manifests/vip.yaml": "metadata: { name: kube-vip, namespace: kube-system }" };
  assert.equal(await listErrors({}, { files }), "");
  assert.match(
    await listErrors({ virtualIp: { address: "192.0.2.10", interface: "eth0" } }, { files }),
    /vip.yaml .* defines kube-vip a second time/,
  );
});

test("checks read the configuration after patches and transform", async () => {
  const patchKubelet = (patch) => ({ patches: [{ target: "kubeletconfiguration", patch }] });
  const cgroupV1 = { cgroups: { isV1: true, hasMemoryController: true } };
  assert.match(await listErrors({ kubernetesVersion: "1.35.0" }, cgroupV1), /\[CgroupV1\]/);
  assert.equal(
    await listErrors({ kubernetesVersion: "1.35.0", ...patchKubelet({ failCgroupV1: false }) }, cgroupV1),
    "",
  );
  assert.match(await listErrors(patchKubelet({ serverTLSBootstrap: false })), /disables serverTLSBootstrap/);
  const transform = (object) => {
    if (object.metadata?.name === "kube-apiserver") object.spec.containers[0].command.push("--cloud-config=/a");
    return object;
  };
  assert.match(await listErrors({ transform }), /kube-apiserver: --cloud-config does not exist in Kubernetes 1.33/);
});

test("preview lists each name that a certificate loses", async () => {
  const stored = await createAppliedState({
    ...SINGLE_NODE,
    apiServer: { certSANs: ["a.test", "b.test", "192.0.2.99"] },
  });
  const plan = await planRun({ ...SINGLE_NODE, apiServer: { certSANs: ["b.test"] } }, stored, {
    observations: await observeCluster(stored),
  });
  assert.ok(
    plan.controlPlanes[0].diff.reconcileReasons.includes(
      "apiserver.crt will no longer be valid for 192.0.2.99, a.test",
    ),
  );
});

test("a user's groups follow the setting, and its role is never bound to one of them", async () => {
  const planUsers = (groups, stored) =>
    planRun({ ...SINGLE_NODE, users: { ann: { clusterRole: "admin", groups } } }, stored);
  const getCert = ({ stash }) => stash.clientCertificates.ann.cert;
  const getBinding = ({ clusterStep }) =>
    clusterStep.step.files.find(({ path }) => path.includes(":user:ann:")).content;
  const groups = ["b, c+d", "DOMAIN\\équipe"];
  const first = await planUsers(groups);
  const [bindingGroup] = listOrganizations(getCert(first));
  assert.equal(getCert(await planUsers(groups, applyPlan(first))), getCert(first));
  const changed = await planUsers(["e"], applyPlan(first));
  assert.deepEqual(listOrganizations(getCert(changed)), [bindingGroup, "e"]);
  assert.equal(getBinding(changed), getBinding(first));

  // A certificate from format 1 has no binding group.
  const stored = applyPlan(first);
  const key = await generatePrivateKey("ECDSA-P256");
  const cert = issueCertificate(
    { commonName: "ann", usages: ["client"] },
    key,
    stored.clusterStep.secrets.acceptedKeys.ca[0],
    9e6,
  );
  stored.stash.clientCertificates.ann = { key, cert };
  const migrated = await planUsers(["e"], applyPlan(await planUsers(["e"], stored)));
  assert.deepEqual(listOrganizations(getCert(migrated)), ["e"]);
  assert.match(getBinding(migrated), /kind: User/);
});

test("a user needs rights, and cannot have a built-in group", () => {
  const validateUser = (ann) =>
    formatErrors({ errors: validateCluster({ kubernetesVersion: "1.33.4", users: { ann } }) });
  assert.equal(validateUser({ groups: ["a"] }), "");
  assert.match(validateUser({ groups: [] }), /users.ann: has no rights/);
  assert.match(validateUser({ groups: ["a"], namespace: "b" }), /no role to limit/);
  assert.match(validateUser({ groups: ["system:masters"] }), /users.ann.groups\[0\]: is a built-in group/);
});
