// The subset of the Kubernetes API that the steps use. Workloads roll out, and pods terminate, immediately.
import {
  canDecryptStore,
  deleteObject,
  findServedStore,
  isApiServerReady,
  isSecretPath,
  listEncryptionKeys,
  listObjects,
  patchObject,
  putObject,
} from "./api-store.js";

const reply = (body, status = 200) => ({ kind: "response", status, text: JSON.stringify(body) });
const fail = (status, message) => reply({ kind: "Status", message, code: status }, status);

function isCollectionPath(path) {
  const segments = path.split("/").slice(path.startsWith("/api/") ? 3 : 4);
  return segments.length % 2 === 1;
}

function matchesSelector(selector, getValue) {
  return (selector?.match(/[^,(]+(\([^)]*\))?/g) ?? []).every((term) => {
    const [, key, operator, values] = /^([^!= ]+)(!=|=| in )?\(?([^)]*)/.exec(term);
    if (!operator) return getValue(key) !== undefined;
    return values.split(",").includes(getValue(key)) !== (operator === "!=");
  });
}

const selectObjects = (store, path, query) =>
  listObjects(store, path).filter(
    ([, object]) =>
      matchesSelector(query.get("labelSelector"), (key) => object.metadata.labels?.[key]) &&
      matchesSelector(query.get("fieldSelector"), (key) =>
        key.split(".").reduce((value, field) => value?.[field], object),
      ),
  );

function addWorkloadStatus(object) {
  if (object.kind !== "Deployment" && object.kind !== "DaemonSet") return object;
  const count = object.spec.replicas ?? 1;
  const fields = [
    "replicas",
    "updatedReplicas",
    "availableReplicas",
    "desiredNumberScheduled",
    "updatedNumberScheduled",
    "numberAvailable",
  ];
  return { ...object, status: { observedGeneration: 1, ...Object.fromEntries(fields.map((field) => [field, count])) } };
}

function handleCollectionRequest({ store, encryptionKey }, { method, path, query, body }) {
  if (method === "POST") {
    const objectPath = `${path}/${body.metadata.name}`;
    if (store.objects[objectPath]) return fail(409, `${objectPath} already exists`);
    const defaults = path === "/api/v1/nodes" ? { spec: {}, status: { nodeInfo: {}, ...body.status } } : {};
    return reply(
      putObject(store, objectPath, { ...body, ...defaults, spec: body.spec ?? defaults.spec }, encryptionKey),
      201,
    );
  }
  const entries = selectObjects(store, path, query);
  if (method === "DELETE") for (const [objectPath] of entries) deleteObject(store, objectPath);
  const start = Number(query.get("continue"));
  const end = start + Number(query.get("limit") ?? entries.length);
  const items = entries.slice(start, end).map(([, object]) => object);
  return reply({ items, metadata: { continue: end < entries.length ? String(end) : undefined } });
}

function applyJsonPatch(store, path, operations) {
  let object = store.objects[path];
  for (const { op, path: pointer, value } of operations) {
    const [, section, field] = pointer.split("/");
    if (op !== "test") object = { ...object, [section]: { ...object[section], [field]: value } };
    else if (object[section][field] !== value) return fail(422, `testing value ${pointer} failed`);
  }
  return reply(putObject(store, path, object));
}

function handleObjectRequest({ store, encryptionKey }, { method, path, body, headers }) {
  const object = store.objects[path];
  const contentType = headers?.["content-type"] ?? "";
  if (contentType.includes("apply-patch")) return reply(putObject(store, path, addWorkloadStatus(body), encryptionKey));
  if (!object) return fail(404, `${path} not found`);
  if (method === "GET") return reply(object);
  if (method === "DELETE") {
    deleteObject(store, path);
    return reply(object);
  }
  if (contentType.includes("json-patch")) return applyJsonPatch(store, path, body);
  if ((body.metadata?.resourceVersion ?? object.metadata.resourceVersion) !== object.metadata.resourceVersion)
    return fail(409, `${path} has been modified`);
  return reply((method === "PUT" ? putObject : patchObject)(store, path, body, encryptionKey));
}

function listApiEndpoints(world, store) {
  const machines = Object.values(world.machines).filter((machine) => findServedStore(world, machine) === store);
  return { endpoints: machines.map(({ address }) => ({ addresses: [address] })), ports: [{ port: 6443 }] };
}

/** Answers a request to the running API server on `machine`. */
export function handleApiRequest(world, machine, { method = "GET", path: target, body, headers }) {
  const [path, search] = target.split("?");
  if (path === "/readyz") return isApiServerReady(world, machine) ? reply("ok") : fail(500, "readyz check failed");
  const files = machine.processes["kube-apiserver"];
  const store = findServedStore(world, machine);
  if (!store) return fail(500, "etcdserver: request timed out");
  if (isSecretPath(`${path}/`) && !canDecryptStore(store, files)) return fail(500, "no matching key was found");
  if (path.endsWith("/endpointslices/kubernetes")) return reply(listApiEndpoints(world, store));
  if (path.endsWith("/proxy/healthz")) return reply("ok");
  const context = { store, encryptionKey: listEncryptionKeys(files)[0] };
  if (path.endsWith("/eviction"))
    return handleObjectRequest(context, { method: "DELETE", path: path.replace("/eviction", "") });
  const request = { method, path: decodeURIComponent(path), query: new URLSearchParams(search), body, headers };
  return (isCollectionPath(path) ? handleCollectionRequest : handleObjectRequest)(context, request);
}
