// A declared bootstrap token's Secret.
import { renderTokenSecret } from "../render/objects/token.ts";
import type { TokenStep } from "../state/steps.ts";
import { computeDigest } from "../util/hash.ts";
import { connectToAnyControlPlane, createAdminClient } from "./access.ts";
import type { StepDependencies } from "./dependencies.ts";
import { listControlPlaneTargets } from "./removal/targets.ts";

/** Identifies the resource that last wrote the Secret, so that the delete of a renamed resource keeps it. */
const OWNER_LABEL = "pulumi-kubeadm/token";

export async function grantToken({ spec, secrets }: TokenStep, dependencies: StepDependencies): Promise<void> {
  const { stringData, ...secret } = renderTokenSecret(secrets.token, spec);
  // Server-side apply removes a key only from `data`.
  const data = Object.fromEntries(
    Object.entries(stringData).map(([key, value]) => [key, Buffer.from(value).toString("base64")]),
  );
  using controlPlane = await connectToAnyControlPlane(dependencies, secrets.controlPlaneTargets, (host) =>
    createAdminClient(host, spec.apiEndpoints),
  );
  const labels = { [OWNER_LABEL]: computeDigest(spec.name) };
  await controlPlane.result.apply({ ...secret, data, metadata: { ...secret.metadata, labels } });
}

export async function revokeToken({ spec, secrets }: TokenStep, dependencies: StepDependencies): Promise<void> {
  const { name, namespace } = renderTokenSecret(secrets.token, spec).metadata;
  const context = dependencies.readRemovalContext(spec.clusterId);
  const targets = listControlPlaneTargets(context, secrets.controlPlaneTargets);
  const endpoints = [...(context?.controlPlanes ?? []).map(({ endpoint }) => endpoint), ...spec.apiEndpoints];
  using controlPlane = await connectToAnyControlPlane(dependencies, targets, (host) =>
    createAdminClient(host, endpoints),
  );
  const selectors = `fieldSelector=metadata.name=${name}&labelSelector=${OWNER_LABEL}=${computeDigest(spec.name)}`;
  await controlPlane.result.delete(`/api/v1/namespaces/${namespace}/secrets?${selectors}`);
}
