import assert from "node:assert/strict";
import { test } from "node:test";
import { getObjectPath, KubernetesClient } from "../../../lib/clients/kubernetes.ts";
import { createHostError, createHttpsClient, createResponse, NO_ANSWER, runClockUntil, useFakeClock } from "./fakes.js";

useFakeClock();

const ENDPOINTS = ["192.0.2.1", "192.0.2.2"].map((host) => ({ host, port: 6443 }));
const createClient = (handleRequest) => new KubernetesClient(createHttpsClient(handleRequest), ENDPOINTS);

test("a forwarding failure is an error, and never an API server that is not ready", async () => {
  const client = createClient(({ host }) =>
    host === "192.0.2.1" ? NO_ANSWER : Promise.reject(createHostError("forwarding")),
  );
  await assert.rejects(client.findReadyServer(), { kind: "forwarding" });
  await assert.rejects(runClockUntil(client.get("/version")), { kind: "forwarding" });
});

test("findReadyServer selects a ready server without waiting for one that hangs", async () => {
  const client = createClient(({ host }) => (host === "192.0.2.1" ? new Promise(() => {}) : {}));
  assert.equal(await client.findReadyServer(), true);
  assert.deepEqual(client.endpoint, ENDPOINTS[1]);
  assert.equal(await createClient(() => createResponse(500)).findReadyServer(), false);
});

test("401 and 403 from a starting API server are retried on the next server", async () => {
  for (const status of [401, 403, 429, 503]) {
    const client = createClient(({ host }) => (host === "192.0.2.1" ? createResponse(status) : { host }));
    assert.deepEqual(await runClockUntil(client.get("/apis/apps/v1/daemonsets")), { host: "192.0.2.2" });
  }
});

test("a 403 that persists is reported after 20 s", async () => {
  const client = createClient(() => createResponse(403, { message: "forbidden" }));
  await assert.rejects(runClockUntil(client.get("/api/v1/nodes")), { status: 403, message: "forbidden" });
  assert.equal(Date.now(), 20_000);
});

test("an eviction's status is not retried, and its message names the disruption budget", async () => {
  const details = { causes: [{ reason: "DisruptionBudget", message: "web needs 2" }] };
  for (const status of [403, 429, 500]) {
    const client = createClient(() => createResponse(status, { message: "Refused.", details }));
    await assert.rejects(client.send("POST", "/api/v1/namespaces/a/pods/b/eviction"), {
      status,
      message: "Refused. web needs 2",
    });
  }
});

test("a kubelet's status is not retried, unlike that of an object in a namespace named proxy", async () => {
  const client = createClient(({ host }) => (host === "192.0.2.1" ? createResponse(503, "{truncated") : {}));
  await assert.rejects(client.requestText({ path: "/api/v1/nodes/w1/proxy/healthz" }), {
    status: 503,
    message: "{truncated",
  });
  assert.deepEqual(await runClockUntil(client.get("/api/v1/namespaces/proxy/secrets/a")), {});
});

test("a retry waits for retryAfterSeconds", async () => {
  const client = createClient(() =>
    Date.now() === 0 ? createResponse(429, { details: { retryAfterSeconds: 4 } }) : {},
  );
  await runClockUntil(client.get("/version"));
  assert.equal(Date.now(), 4250);
});

test("a timeout names the request, the server and the cause", async () => {
  await assert.rejects(
    runClockUntil(createClient(() => NO_ANSWER).list("/api/v1/nodes")),
    /after 60 s, GET \/api\/v1\/nodes failed on the API server https:\/\/192.0.2.\d:6443: connection refused/,
  );
});

test("getObjectPath pluralizes kinds", () => {
  const plurals = {
    ConfigMap: "configmaps",
    NetworkPolicy: "networkpolicies",
    PriorityClass: "priorityclasses",
    Endpoints: "endpoints",
    Gateway: "gateways",
  };
  for (const [kind, plural] of Object.entries(plurals))
    assert.equal(getObjectPath({ apiVersion: "g/v1", kind, metadata: { name: "a:b" } }), `/apis/g/v1/${plural}/a%3Ab`);
});
