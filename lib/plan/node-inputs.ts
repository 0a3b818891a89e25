// The desired inputs of one node's steps.
import { listRoleImages } from "../addons/images.ts";
import { getDownloadAccess, getDownloads, getImages, RUNTIME_BINARIES, type Binary } from "../config/artifacts.ts";
import { getEtcdDataDirectory, getKubeletVersion, type ClusterConfig } from "../config/defaults.ts";
import { getApiEndpoint } from "../config/endpoints.ts";
import { createSecretFile, type NodeConfig } from "../config/node.ts";
import { CNI_PLUGINS_DIR, RETIRED_ENCRYPTION_KEYS } from "../config/paths.ts";
import { getPoolName } from "../config/pools.ts";
import type { SshConfig } from "../host/ssh-config.ts";
import { listCertificateSpecs } from "../pki/certificate-specs.ts";
import { SIGNER_CERT } from "../pki/cluster-keys.ts";
import { getCertificatePolicy } from "../pki/leaf-certificates.ts";
import { willAdopt } from "../policy/adoption.ts";
import { planFirewall } from "../policy/firewall.ts";
import { listKeyIds } from "../policy/host-keys.ts";
import { planHostSetup } from "../policy/host-setup.ts";
import { getSshTarget, hasEtcdMember, type ObservedNode, type PlanInput } from "../policy/plan-input.ts";
import { getAcceptedKeys, listRetiredKeys } from "../policy/rotation.ts";
import { getKubeletServerUrl } from "../render/kubelet.ts";
import { renderNodeMetadata } from "../render/node-metadata.ts";
import { renderImagePullFiles, renderNodeFiles } from "../render/node.ts";
import { toSelfHostedFiles } from "../render/self-hosting/index.ts";
import { encodeRetiredKeys } from "../state/stash.ts";
import type * as steps from "../state/steps.ts";
import { parseDurationSeconds } from "../util/duration.ts";
import { markSecretFiles, type DesiredInputs } from "./diff-step.ts";
import { listFormerEndpoints } from "./former-endpoints.ts";
import { applyNodeVersion } from "./node-template.ts";

export function getNodeIdentity(input: PlanInput, { node, machine, hostProperties }: ObservedNode): steps.NodeIdentity {
  const { name, role, address } = node;
  const etcdDataDirectory = hasEtcdMember(input.config, node) ? getEtcdDataDirectory(input.config) : undefined;
  const { criSocket } = hostProperties;
  return { clusterId: input.stored.id, name, role, address, machine, criSocket, etcdDataDirectory };
}

export function getRollout(
  config: ClusterConfig,
  node: Pick<NodeConfig, "role" | "pool" | "maintenance" | "drained">,
): steps.Rollout {
  const pool = node.role === "worker" ? config.pools?.[getPoolName(node)] : undefined;
  const { drain = {}, beforeDrain, healthGate, maintenance } = { ...config, ...pool };
  return {
    // `drain: false` is about rollouts, and does not override an explicit request.
    drain: node.drained ? drain || {} : drain,
    beforeDrain,
    healthGate,
    maintenance: node.maintenance ?? maintenance,
  };
}

/** The host's scripts call crictl, and on a control plane kubectl. */
function listBinaries({ node, hostProperties }: ObservedNode): Binary[] {
  if (hostProperties.isRuntimeManaged) return ["kubelet", ...RUNTIME_BINARIES];
  return node.role === "control-plane" ? ["kubelet", "kubectl", "crictl"] : ["kubelet", "crictl"];
}

/** A machine that is added again still has the claim of its earlier removal, if that could not reach it. */
function listStaleClaimIds(
  { stored }: PlanInput,
  { node, facts, stored: storedNode }: ObservedNode,
): string[] | undefined {
  if (!facts?.claims.length || storedNode.prepareStep || facts.clusterId !== stored.id) return undefined;
  const isInState = stored.nodes.values().some(({ prepareStep }) => prepareStep?.spec.address === node.address);
  return isInState ? undefined : facts.claims.map(({ id }) => id);
}

/** Without the address and host key, so that the value does not change with the set of control planes. */
const toCredentials = ({ privateKey, privateKeyPassword, password, agentSocketPath, proxy }: SshConfig): SshConfig => ({
  host: "",
  privateKey,
  privateKeyPassword,
  password,
  agentSocketPath,
  proxy: proxy && toCredentials(proxy),
});

function listOtherCredentials(controlPlanes: ObservedNode[], own: SshConfig): SshConfig[] | undefined {
  const distinct = new Set(controlPlanes.map(({ ssh }) => JSON.stringify(toCredentials(ssh))));
  distinct.delete(JSON.stringify(toCredentials(own)));
  return distinct.size > 0 ? [...distinct].sort().map((text) => JSON.parse(text) as SshConfig) : undefined;
}

export function getPrepareInputs(input: PlanInput, observed: ObservedNode): DesiredInputs<steps.PrepareStep> {
  const { controlPlanes, secretValues } = input;
  const { node, hostProperties, ssh, facts } = observed;
  const config = applyNodeVersion(input.config, node);
  const { isRuntimeManaged } = hostProperties;
  const downloads = getDownloads(config, getKubeletVersion(config, node));
  const images = getImages(config);
  // Few workers ever run CoreDNS.
  const isPulledAhead = (image: string): boolean =>
    node.role !== "worker" || ![images.dns, images.metricsServer].includes(image) || config.imagePullPolicy === "Never";
  const needsCniPlugins = config.cni === "kube-router" && !isRuntimeManaged;
  const controlPlaneNodes = controlPlanes.map((controlPlane) => controlPlane.node);
  return {
    spec: {
      ...getNodeIdentity(input, observed),
      downloads: listBinaries(observed).map((binary) => downloads[binary]),
      cniPlugins: needsCniPlugins || isRuntimeManaged ? downloads.cniPlugins : undefined,
      images: listRoleImages(config, node.role).filter(isPulledAhead),
      pullPolicy: config.imagePullPolicy,
      serialPulls: !!config.imagePullSerial,
      firewall: planFirewall(input, observed),
      hostProperties,
    },
    files: markSecretFiles(renderImagePullFiles(config, node, hostProperties, controlPlaneNodes), secretValues),
    secrets: { ssh, controlPlaneCredentials: listOtherCredentials(controlPlanes, ssh), ...getDownloadAccess(config) },
    runOptions: {
      isAdopting: willAdopt(input, observed) || undefined,
      sandboxImage: isRuntimeManaged ? images.pause : facts?.runtime.sandboxImage,
      cniDirectory: needsCniPlugins ? (facts?.runtime.cniDirectory ?? CNI_PLUGINS_DIR) : undefined,
      staleClaimIds: listStaleClaimIds(input, observed),
      hostSetup: planHostSetup(config, observed),
    },
  };
}

export function getReconcileInputs(
  input: PlanInput,
  observed: ObservedNode,
  clusterKeyVersions: steps.KeyVersions,
  runOptions: DesiredInputs<steps.ReconcileStep>["runOptions"],
): DesiredInputs<steps.ReconcileStep> {
  const { controlPlanes, keyring, secretValues } = input;
  const { node, hostProperties, ssh } = observed;
  const config = applyNodeVersion(input.config, node);
  const isWorker = node.role === "worker";
  const keyVersions = isWorker ? { ca: clusterKeyVersions.ca } : clusterKeyVersions;
  const acceptedKeys = getAcceptedKeys(keyring, keyVersions);
  const controlPlaneNodes = controlPlanes.map((controlPlane) => controlPlane.node);
  const signerCert = keyVersions.ca?.[1] === undefined ? undefined : SIGNER_CERT;
  const files = toSelfHostedFiles(
    config,
    renderNodeFiles(config, node, hostProperties, { controlPlaneNodes, signerCert }),
  );
  const retiredKeys = isWorker ? [] : listRetiredKeys(keyring, keyVersions);
  const hasRetiredKeys = retiredKeys.length > 0;
  return {
    spec: {
      ...getNodeIdentity(input, observed),
      kubeletVersion: getKubeletVersion(config, node),
      kubeletServer: node.role === "etcd" ? undefined : getKubeletServerUrl(config, node),
      apiEndpoints: controlPlaneNodes.map(getApiEndpoint),
      etcdAddresses: hasEtcdMember(config, node) ? controlPlaneNodes.map(({ address }) => address) : undefined,
      keyVersions,
      certificateSpecs: isWorker ? [] : listCertificateSpecs(config, node, listFormerEndpoints(input)),
      certificatePolicy: getCertificatePolicy(config),
      nodeMetadata: node.role === "etcd" ? undefined : renderNodeMetadata(config, node, hostProperties),
      hasCloudProvider: config.cloudProvider && true,
      rollout: getRollout(config, node),
      backupDirectory: isWorker ? undefined : config.backup.dir,
      timeoutSeconds: {
        component: parseDurationSeconds(config.timeouts.controlPlaneComponentHealthCheck),
        join: parseDurationSeconds(config.timeouts.tlsBootstrap),
      },
    },
    files: [
      ...markSecretFiles(files, secretValues),
      ...(isWorker ? [] : (input.backupFiles ?? [])),
      // With this copy, old snapshots can still be opened after the stack has lost its state.
      ...(hasRetiredKeys ? [createSecretFile(RETIRED_ENCRYPTION_KEYS, encodeRetiredKeys(retiredKeys))] : []),
    ],
    secrets: isWorker
      ? {
          ssh,
          acceptedKeys: { ca: acceptedKeys.ca!.map(({ cert }) => ({ cert, key: "" })) },
          controlPlaneTargets: controlPlanes.map(getSshTarget),
        }
      : { ssh, acceptedKeys },
    runOptions: {
      ...runOptions,
      retiredProviderIds: hasRetiredKeys ? retiredKeys.flatMap(({ name, key }) => listKeyIds(name, key)) : undefined,
    },
  };
}

export function getRemoveInputs(input: PlanInput, observed: ObservedNode): DesiredInputs<steps.RemoveStep> {
  const { config, controlPlanes } = input;
  const { node, ssh } = observed;
  return {
    spec: {
      ...getNodeIdentity(input, observed),
      drain: getRollout(config, node).drain,
      pool: node.pool,
      apiEndpoints: controlPlanes.map((controlPlane) => getApiEndpoint(controlPlane.node)),
      isPaused: node.paused || undefined,
    },
    files: [],
    secrets: { ssh, controlPlaneTargets: controlPlanes.filter((other) => other !== observed).map(getSshTarget) },
    runOptions: {},
  };
}
