// The client certificates that the stack hands out, and the other values that persist from run to run.
import { ADMIN, ETCD_CLIENT } from "../pki/certificate-specs.ts";
import { generatePrivateKey, issueCertificate, type CertificateIdentity, type KeyPair } from "../pki/certificates.ts";
import { findReissueReason, getCertificatePolicy } from "../pki/leaf-certificates.ts";
import { getUserIdentity } from "../pki/user-groups.ts";
import { findAppliedStep, isAbsent, type PlanInput } from "../policy/plan-input.ts";
import { getAcceptedKeys } from "../policy/rotation.ts";
import type { ClusterStash } from "../state/stored-cluster.ts";
import { parseDurationSeconds } from "../util/duration.ts";
import { listFormerEndpoints } from "./former-endpoints.ts";
import type { PlannedSource } from "./restore-source.ts";

/** `archivedGroups` are the users' binding groups in an archive, with which their earlier kubeconfigs keep their rights. */
async function issueClientCertificates(
  input: PlanInput,
  archivedGroups: Record<string, string> = {},
): Promise<ClusterStash["clientCertificates"]> {
  const { config, stored, keyring, keyVersions } = input;
  const { ca, etcdCa } = getAcceptedKeys(keyring, keyVersions);
  const issuer = (ca ?? etcdCa)![0]!;
  const existingPairs = new Map(Object.entries(stored.stash.clientCertificates));
  const keepOrIssue = async (
    identity: CertificateIdentity,
    validity = config.certificateValidityPeriod,
  ): Promise<[string, KeyPair]> => {
    const { commonName } = identity;
    const policy = { ...getCertificatePolicy(config), lifetimeSeconds: parseDurationSeconds(validity) };
    const existing = existingPairs.get(commonName);
    if (existing && !findReissueReason(identity, existing.cert, issuer.cert, policy)) return [commonName, existing];
    const key = await generatePrivateKey(policy.algorithm);
    return [commonName, { key, cert: issueCertificate(identity, key, issuer, policy.lifetimeSeconds) }];
  };
  const users = Object.entries(config.users ?? {}).map(([commonName, { groups, validity }]) => {
    const identity = getUserIdentity(commonName, groups, existingPairs.get(commonName)?.cert);
    const isArchived = !existingPairs.has(commonName) && Object.hasOwn(archivedGroups, commonName);
    return keepOrIssue(
      isArchived ? { ...identity, organization: archivedGroups[commonName] || undefined } : identity,
      validity,
    );
  });
  return Object.fromEntries(await Promise.all([keepOrIssue(ca ? ADMIN : ETCD_CLIENT), ...users]));
}

/** The previous choice while it is reachable, or else a control plane that is. */
function chooseKubeconfigNode({ controlPlanes, stored }: PlanInput): string {
  const present = controlPlanes.filter((observed) => !isAbsent(observed));
  const previous = present.find(({ node }) => node.name === stored.stash.kubeconfigNodeName);
  return (previous ?? present.find(findAppliedStep) ?? present[0] ?? controlPlanes[0]!).node.name;
}

function planRestoreRecord({ config, stored }: PlanInput, source: PlannedSource | undefined): ClusterStash["restore"] {
  const { id } = config.restore!;
  const previous = stored.stash.restore?.id === id ? stored.stash.restore : undefined;
  const requestedAtSeconds = previous?.requestedAtSeconds ?? Math.floor(Date.now() / 1000);
  return { id, requestedAtSeconds, source: source?.pinned ?? previous?.source };
}

export async function planClusterStash(
  input: PlanInput,
  isRestoring: boolean,
  source: PlannedSource | undefined,
): Promise<ClusterStash> {
  const { stash, clusterStep } = input.stored;
  return {
    clientCertificates: await issueClientCertificates(input, clusterStep ? {} : source?.archive?.manifest.userGroups),
    kubeconfigNodeName: chooseKubeconfigNode(input),
    formerEndpoints: listFormerEndpoints(input),
    restore: isRestoring ? planRestoreRecord(input, source) : stash.restore,
  };
}
