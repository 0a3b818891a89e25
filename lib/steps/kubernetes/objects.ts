// Applies the library's objects, and preserves what users changed deliberately.
import { DNS_SETTINGS_ANNOTATION } from "../../addons/coredns.ts";
import { METRICS_API_SERVICE, METRICS_TLS_SECRET } from "../../addons/metrics-server.ts";
import { getOverlay, hasOverlayRecord, setOverlay, type RouterDaemonSet } from "../../addons/overlay.ts";
import { getObjectPath, ignoreStatuses, type KubernetesClient, type Metadata } from "../../clients/kubernetes.ts";
import type { KubernetesObject } from "../../config/types/index.ts";
import { getObjectKey } from "../../render/objects/kinds.ts";
import { computeDigest } from "../../util/hash.ts";
import { applyMetricsApiService, applyMetricsSecret } from "./metrics-certificate.ts";

/** The digest of the data that the library last wrote. */
const WRITTEN_ANNOTATION = "pulumi-kubeadm/written";

type ObjectApplier = (client: KubernetesClient, object: KubernetesObject) => Promise<void>;

const applyCorefile: ObjectApplier = async (client, object) => {
  const live = await client.get<{ metadata: Metadata; data?: unknown }>(getObjectPath(object));
  const writtenDigest = live?.metadata.annotations?.[WRITTEN_ANNOTATION];
  const digest = computeDigest(object.data);
  if (live && writtenDigest !== computeDigest(live.data ?? {})) {
    if (!object.metadata?.annotations?.[DNS_SETTINGS_ANNOTATION] || writtenDigest === digest) return;
    throw new Error(
      "dns.forwarders and dns.stubZones cannot be applied, because the ConfigMap kube-system/coredns has a Corefile that the library did not write. Move its changes into the program, delete the ConfigMap, and run pulumi up again. Or remove these settings",
    );
  }
  const annotations = { ...object.metadata?.annotations, [WRITTEN_ANNOTATION]: digest };
  await client.apply({ ...object, metadata: { ...object.metadata, annotations } });
};

const applyDnsDeployment: ObjectApplier = async (client, object) => {
  const live = await client.get<{ spec: { replicas: number } }>(getObjectPath(object));
  await client.apply({ ...object, spec: { replicas: live?.spec.replicas ?? 2, ...(object.spec as object) } });
};

const applyRouterDaemonSet: ObjectApplier = async (client, object) => {
  const desired = object as RouterDaemonSet;
  if (hasOverlayRecord(desired)) return client.apply(desired);
  const live = await client.get<RouterDaemonSet>(getObjectPath(object));
  await client.apply(setOverlay(desired, live ? getOverlay(live) : { mode: "subnet", isFinal: false }));
};

/** By object key: the objects whose applied form depends on the running cluster. */
const OBJECT_APPLIERS: Record<string, ObjectApplier> = {
  "ConfigMap/kube-system/coredns": applyCorefile,
  "Deployment/kube-system/coredns": applyDnsDeployment,
  "DaemonSet/kube-system/kube-router": applyRouterDaemonSet,
  [getObjectKey(METRICS_TLS_SECRET)]: applyMetricsSecret,
  [getObjectKey(METRICS_API_SERVICE)]: applyMetricsApiService,
};

/** Workloads and APIServices are applied last, since they need the other objects. */
export async function applyObjects(client: KubernetesClient, objects: KubernetesObject[]): Promise<void> {
  const isDependent = ({ kind }: KubernetesObject): boolean => ["DaemonSet", "Deployment", "APIService"].includes(kind);
  const applyObject = (object: KubernetesObject): Promise<void> =>
    OBJECT_APPLIERS[getObjectKey(object)]?.(client, object) ?? client.apply(object);
  await Promise.all(objects.filter((object) => !isDependent(object)).map(applyObject));
  await Promise.all(objects.filter(isDependent).map(applyObject));
}

/** A snapshot may hold a CA that has since been replaced, and a pod that starts with that CA never reads it again. */
export async function publishCaBundle(client: KubernetesClient, caBundle: string): Promise<void> {
  const configMaps = await client.list<{ metadata: Metadata; data?: Record<string, string> }>(
    "/api/v1/configmaps?fieldSelector=metadata.name=kube-root-ca.crt",
  );
  const stalePaths = configMaps
    .filter(({ data }) => data?.["ca.crt"] !== caBundle)
    .map(({ metadata }) => getObjectPath({ apiVersion: "v1", kind: "ConfigMap", metadata }));
  await Promise.all(
    stalePaths.map((path) => client.merge(path, { data: { "ca.crt": caBundle } }).catch(ignoreStatuses(404))),
  );
}
