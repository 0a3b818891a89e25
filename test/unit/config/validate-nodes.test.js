import { test } from "node:test";
import { assertDiagnostics } from "./helpers.js";
import { applyDefaults } from "../../../lib/config/defaults.ts";
import { UNKNOWN } from "../../../lib/util/errors.ts";
import { validateNodes } from "../../../lib/config/validate.ts";

const controlPlane = { name: "cp", role: "control-plane", address: "192.0.2.1" };
const createWorker = (fields) => ({ name: "w", role: "worker", address: "192.0.2.2", ...fields });
const validateWithDefaults = (nodes, settings) =>
  validateNodes(applyDefaults({ kubernetesVersion: "1.35.0", ...settings }), nodes);
const assertWorkerValidation = (fields, message, settings) =>
  assertDiagnostics(
    validateWithDefaults([controlPlane, createWorker(fields)], settings),
    message ? { w: message } : {},
  );

test("a cluster needs a control plane", () => {
  assertDiagnostics(validateWithDefaults([createWorker()]), { controlPlanes: /none/ });
  assertWorkerValidation({});
});

test("no two nodes share a name, an address or an SSH target", () => {
  assertDiagnostics(validateWithDefaults([controlPlane, createWorker({ name: "cp" })]), { cp: /shares the name cp/ });
  assertWorkerValidation({ address: "192.0.2.1" }, /shares the address 192.0.2.1 with cp/);
  assertWorkerValidation({ ssh: { host: "192.0.2.1" } }, /SSH target/);
  assertWorkerValidation({ ssh: { host: "192.0.2.1", port: 2222 } });
  assertWorkerValidation({}, /with virtualIp/, { virtualIp: "192.0.2.2" });
  assertDiagnostics(
    validateWithDefaults([
      { ...controlPlane, secondaryAddress: "fd00::1" },
      createWorker({ secondaryAddress: "FD00:0::1" }),
    ]),
    {
      w: /fd00::1/,
    },
  );
});

test("addresses unknown in preview are not duplicates", () => {
  assertDiagnostics(
    validateWithDefaults([{ ...controlPlane, address: UNKNOWN }, createWorker({ address: UNKNOWN })]),
    {},
  );
});

test("an address is reachable, of the cluster's family, and outside its subnets", () => {
  assertWorkerValidation({ address: "127.0.0.2" }, /loopback/);
  assertWorkerValidation({ address: "fd00::2" }, /IPv6/);
  assertWorkerValidation({ address: "10.100.0.1" }, /serviceSubnet/);
  assertWorkerValidation({ secondaryAddress: "192.0.2.9" }, /other family/);
  assertDiagnostics(validateWithDefaults([{ name: "e", role: "etcd", address: "10.100.0.1" }]), {});
});

test("a name is a DNS name, and a pool is declared", () => {
  assertDiagnostics(validateWithDefaults([controlPlane, createWorker({ name: "w_1" })]), { w_1: /DNS name/ });
  assertWorkerValidation({ pool: "gpus" }, /Did you mean "gpu"/, { pools: { gpu: {} } });
});

test("removed kubelet flags follow the version of the node's own kubelet", () => {
  const kubeletExtraArgs = { "pod-infra-container-image": "pause" };
  assertWorkerValidation({ kubeletExtraArgs }, /does not exist in Kubernetes 1.35/);
  assertWorkerValidation({ kubeletExtraArgs, pool: "old" }, undefined, {
    pools: { old: { kubernetesVersion: "1.34.3" } },
  });
});

test("role labels are rejected as kubelet flags and accepted as labels", () => {
  assertWorkerValidation(
    { kubeletExtraArgs: { "node-labels": "a=b,node-role.kubernetes.io/worker=" } },
    /Move it to `labels`/,
  );
  assertWorkerValidation({
    kubeletExtraArgs: { "node-labels": "topology.kubernetes.io/zone=a,node.kubernetes.io/pool=b" },
  });
  assertWorkerValidation({ labels: { "node-role.kubernetes.io/worker": "" } });
});

test("the pod subnet has capacity for every node", () => {
  const workers = Array.from({ length: 5000 }, (_, n) =>
    createWorker({ name: `w${n}`, address: `172.16.${n >> 8}.${n & 255}` }),
  );
  assertDiagnostics(validateWithDefaults([controlPlane, ...workers]), {
    "networking.podSubnet": /capacity for 256 of the 5001/,
  });
  assertDiagnostics(
    validateWithDefaults([controlPlane, ...workers], { networking: { podSubnet: "10.128.0.0/9" } }),
    {},
  );
});
