// The add-on objects whose applied form depends on the running cluster, and the wait for add-ons.
import assert from "node:assert/strict";
import { X509Certificate } from "node:crypto";
import { mock, test } from "node:test";
import { applyObjects } from "../../../lib/steps/kubernetes/objects.ts";
import { runStep } from "../../../lib/steps/registry.ts";
import { runClockUntil, useFakeClock } from "../clients/fakes.js";
import { findObject, renderObjects } from "../render/helpers.js";
import { createApi, createCluster, createNode, getEndpoint, getTarget } from "./fakes.js";

useFakeClock();

test("the APIService trusts metrics-server's certificate, which is kept until it is due", async () => {
  const api = createApi();
  const objects = renderObjects({ addons: { metricsServer: true } });
  const applyAndReadCertificate = async () => {
    await applyObjects(api.client, structuredClone(objects));
    const cert = new X509Certificate(atob(api.list("secrets")[0].data["tls.crt"]));
    assert.ok(cert.verify(new X509Certificate(atob(api.list("apiservices")[0].spec.caBundle)).publicKey));
    assert.ok(cert.checkHost("metrics-server.kube-system.svc"));
    return cert.fingerprint256;
  };
  const fingerprint = await applyAndReadCertificate();
  assert.equal(await applyAndReadCertificate(), fingerprint);
  mock.timers.tick(7 * 365 * 86_400_000);
  assert.notEqual(await applyAndReadCertificate(), fingerprint);
});

test("new DNS settings are neither dropped nor written over a Corefile that the user has edited", async () => {
  const api = createApi();
  const applyDns = (dns) => applyObjects(api.client, [findObject({ dns }, "ConfigMap", "coredns")]);
  await applyDns({ forwarders: ["192.0.2.53"] });
  api.list("configmaps")[0].data.Corefile = "edited";
  await applyDns({ forwarders: ["192.0.2.53"] });
  await assert.rejects(applyDns({ forwarders: ["192.0.2.54"] }), /dns.forwarders.*delete the ConfigMap/);
  assert.equal(api.list("configmaps")[0].data.Corefile, "edited");
});

test("with the user's own pod network, a later run waits for add-ons once pods can run", async () => {
  const cluster = createCluster();
  const coredns = {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { name: "coredns", namespace: "kube-system" },
  };
  cluster.api.objects.set("/apis/apps/v1/namespaces/kube-system/deployments/coredns", {
    ...coredns,
    spec: { replicas: 2 },
    status: { replicas: 2, updatedReplicas: 2, availableReplicas: 1 },
  });
  const runReadyStep = (runCount) => {
    const step = {
      spec: { apiEndpoints: [getEndpoint("cp1")], workloads: [coredns], timeoutSeconds: 2 },
      secrets: { controlPlaneTargets: [getTarget("cp1")] },
      runOptions: { nodeNames: [], runCount },
    };
    return runClockUntil(runStep("await-ready", step, cluster.dependencies));
  };
  await runReadyStep(1);
  await assert.rejects(runReadyStep(2), /coredns has not rolled out/);
  for (const fields of [{ isReady: false }, { taints: [{ key: "node.cloudprovider.kubernetes.io/uninitialized" }] }]) {
    cluster.api.objects.set("/api/v1/nodes/w1", createNode("w1", fields));
    await runReadyStep(2);
  }
});
