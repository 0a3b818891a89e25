// Compares one host's facts with the step that state has for it.
import { COMPONENTS } from "../config/node.ts";
import type { HostFacts } from "../host/host-state.ts";
import { getExpiry, isDueForRenewal, isValidCertificatePem } from "../pki/certificates.ts";
import { validateHostKeys } from "../policy/host-keys.ts";
import { findPodVersion } from "../policy/manifests.ts";
import { listDriftedPaths, listHostFaults } from "../policy/node-diff.ts";
import type { ReconcileStep } from "../state/steps.ts";

const findCertificate = (facts: HostFacts, path: string): string | undefined =>
  [facts.kubeconfigCerts[path], facts.files[path]].find((pem) => pem && isValidCertificatePem(pem));

/** The leaf certificates of `step` that the host has. */
export const listHostCertificates = (facts: HostFacts, { spec }: ReconcileStep): string[] =>
  spec.certificateSpecs.flatMap(({ path }) => findCertificate(facts, path) ?? []);

function listCertificateFindings(facts: HostFacts, step: ReconcileStep, nowMs: number): string[] {
  const findings = step.spec.certificateSpecs
    .filter(({ path }) => !findCertificate(facts, path))
    .map(({ path }) => `${path} is missing or holds no certificate`);
  const certificates = listHostCertificates(facts, step);
  if (certificates.some((pem) => getExpiry(pem).getTime() < nowMs)) findings.push("a certificate has expired");
  else if (certificates.some((pem) => isDueForRenewal(pem, nowMs)))
    findings.push("a certificate is in the last third of its lifetime");
  return findings;
}

function listVersionFindings(facts: HostFacts, { spec, files }: ReconcileStep): string[] {
  const storedState = { files: Object.fromEntries(files.map(({ path, content }) => [path, content])) };
  const versions = [
    { component: "kubelet", actual: facts.kubeletVersion, expected: spec.kubeletVersion },
    ...[...COMPONENTS, "etcd"].map((pod) => ({
      component: pod,
      actual: findPodVersion(facts, pod),
      expected: findPodVersion(storedState, pod),
    })),
  ];
  return versions
    .filter(({ actual, expected }) => actual && expected && actual !== expected)
    .map(({ component, actual, expected }) => `${component} is ${actual} on the host, and ${expected} in state`);
}

/** Everything on the host that needs attention. */
export function listHostFindings(facts: HostFacts, step: ReconcileStep, nowMs: number): string[] {
  // Any other finding on such a host would only be a consequence.
  if (facts.isResetIncomplete) return ["a reset of the host did not finish"];
  if (!facts.clusterId) return ["the host has been wiped"];
  if (facts.clusterId !== step.spec.clusterId) return [`the host belongs to another cluster, ${facts.clusterId}`];
  return [
    facts.isSuperseded && "a restore onto other hosts has stopped this host",
    facts.isRestorePending && "a restore did not finish",
    !facts.areScriptsCurrent && "its host scripts are from another release. Run pulumi up",
    validateHostKeys(facts, step),
    ...listVersionFindings(facts, step),
    ...listCertificateFindings(facts, step, nowMs),
    ...listHostFaults(facts, step),
    ...listDriftedPaths(facts).map((path) => `${path} was changed on the host`),
  ].filter((finding) => typeof finding === "string");
}
