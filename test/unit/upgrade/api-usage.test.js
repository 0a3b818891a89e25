import assert from "node:assert/strict";
import { test } from "node:test";
import { ApiError } from "../../../lib/clients/kubernetes.ts";
import { describeApiUsage, findStoredObjects, parseApiCalls } from "../../../lib/upgrade/api-usage.ts";

const GROUP = "flowcontrol.apiserver.k8s.io";
const API_NAME = `flowschemas.v1beta3.${GROUP}`;

const METRICS = `# TYPE apiserver_requested_deprecated_apis gauge
apiserver_requested_deprecated_apis{group="",removed_release="",resource="endpoints",subresource="",version="v1"} 1
apiserver_requested_deprecated_apis{group="${GROUP}",removed_release="1.32",resource="flowschemas",subresource="",version="v1beta3"} 1
apiserver_requested_deprecated_apis{group="example.k8s.io",removed_release="1.100",resource="items",subresource="",version="v1beta1"} 1
apiserver_request_total{code="200",group="${GROUP}",resource="flowschemas",verb="LIST",version="v1beta3"} 2
apiserver_request_total{code="201",group="${GROUP}",resource="flowschemas",verb="POST",version="v1beta3"} 1
apiserver_request_total{code="200",group="${GROUP}",resource="flowschemas",verb="LIST",version="v1"} 50
apiserver_request_total{code="200",group="coordination.k8s.io",resource="leasecandidates",verb="LIST",version="v1alpha1"} 1e+06
apiserver_request_total{code="404",group="resource.k8s.io",resource="podschedulingcontexts",verb="LIST",version="v1alpha3"} 1
`;

const renderAuditLine = (username, time, apiVersion = "v1beta3") =>
  JSON.stringify({
    user: { username },
    userAgent: "sync/v1\x1b (linux)",
    requestReceivedTimestamp: `2027-01-01T${time}:00.123456Z`,
    objectRef: { apiGroup: GROUP, apiVersion, resource: "flowschemas" },
  });

test("calls count only for APIs that the target removes, with the last call of each audited client", () => {
  const auditLines = [
    'cut":1}',
    ...["10:00", "11:00"].map((time) => renderAuditLine("ann", time)),
    renderAuditLine("bob", "12:00", "v1"),
  ];
  const calls = parseApiCalls({ serverName: "cp1", metrics: METRICS, auditLines }, "1.32.3");
  assert.deepEqual(calls, [
    {
      apiName: API_NAME,
      serverName: "cp1",
      requestCount: 3,
      clients: ["ann with sync/v1 (last at 2027-01-01T11:00:00Z)"],
    },
    { apiName: "leasecandidates.v1alpha1.coordination.k8s.io", serverName: "cp1", requestCount: 1e6, clients: [] },
  ]);
  assert.deepEqual(parseApiCalls({ serverName: "cp1", metrics: METRICS, auditLines }, "1.31.9"), []);
  const findings = describeApiUsage([...calls, { ...calls[0], serverName: "cp2", clients: [] }], [], "1.32.3");
  assert.deepEqual(
    findings.map(({ check }) => check),
    calls.map(({ apiName }) => `RemovedAPI-${apiName}`),
  );
  assert.match(findings[0].message, /called it: ann with .* cp1: 3, cp2: 3\./);
  assert.match(findings[1].message, /set apiServer.audit to see which/);
});

test("an object counts by each manager's newest write, and is never read through a replaced version", async () => {
  const createObject = (name, ...entries) => ({
    metadata: {
      name,
      managedFields: entries.map(([manager, version, day]) => ({
        manager,
        apiVersion: `${GROUP}/${version}`,
        time: `2027-01-0${day}`,
      })),
    },
  });
  const items = [
    createObject("outdated", ["helm", "v1beta3", 1], ["kubectl-label", "v1", 2]),
    createObject("migrated", ["helm", "v1beta3", 1], ["helm", "v1", 2]),
    createObject("built-in", ["api-priority-and-fairness-config-producer-v1", "v1beta3", 1]),
    { metadata: { name: "unmanaged" } },
  ];
  const paths = [];
  const client = {
    get: async (path) =>
      path === `/apis/${GROUP}`
        ? { versions: [{ version: "v1beta3" }, { version: "v2" }, { version: "v1" }] }
        : undefined,
    async send(_method, path) {
      paths.push(path);
      if (path.includes("/v2/")) throw new ApiError(404, "");
      return { items: path.endsWith("/flowschemas") ? items : null };
    },
  };
  assert.deepEqual(await findStoredObjects(client, "1.32.3"), [{ apiName: API_NAME, objects: ["outdated (by helm)"] }]);
  assert.doesNotMatch(paths.join(), /v1beta3/);
});
