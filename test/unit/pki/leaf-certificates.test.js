import assert from "node:assert/strict";
import { X509Certificate } from "node:crypto";
import { test } from "node:test";
import * as fc from "fast-check";
import { createControlPlane, createConfig } from "../render/helpers.js";
import {
  listOrganizations,
  issueCertificate,
  listSubjectAltNames,
  generateCa,
  generatePrivateKey,
  splitCertificates,
} from "../../../lib/pki/certificates.ts";
import { issueCertificateFiles, findReissueReason } from "../../../lib/pki/leaf-certificates.ts";
import { parseKubeconfigCredentials } from "../../../lib/pki/kubeconfig.ts";
import { listCertificateSpecs } from "../../../lib/pki/certificate-specs.ts";
import { normalizeHost } from "../../../lib/util/network.ts";

const DAY_SECONDS = 86_400;
const POLICY = { algorithm: "ECDSA-P256", lifetimeSeconds: 30 * DAY_SECONDS, clusterName: "kubernetes" };
const PKI_DIR = "/etc/kubernetes/pki";
const generateTestCa = (name) => generateCa(name, POLICY.algorithm, 365 * DAY_SECONDS);

const generateAcceptedKeys = async () => ({
  ca: [await generateTestCa("kubernetes")],
  etcdCa: [await generateTestCa("etcd-ca")],
  frontProxyCa: [await generateTestCa("front-proxy-ca")],
});

/** A control plane's leaf certificate files by path. `hostFiles` are the existing ones. */
async function issueFiles(acceptedKeys, settings, hostFiles, node = createControlPlane()) {
  const files = await issueCertificateFiles(
    listCertificateSpecs(createConfig(settings), node),
    acceptedKeys,
    POLICY,
    hostFiles,
  );
  return Object.fromEntries(files.map(({ path, content }) => [path, content]));
}

const listChangedPaths = (before, after) => Object.keys(after).filter((path) => before[path] !== after[path]);
const listCertificateSans = (files, name) => listSubjectAltNames(new X509Certificate(files[`${PKI_DIR}/${name}.crt`]));

test("every CA and leaf is valid from five minutes before it was issued", async () => {
  const acceptedKeys = await generateAcceptedKeys();
  const leafCertificates = Object.entries(await issueFiles(acceptedKeys)).flatMap(([path, text]) =>
    path.endsWith(".key") ? [] : path.endsWith(".conf") ? parseKubeconfigCredentials(text).cert : text,
  );
  const certificates = [...Object.values(acceptedKeys).map(([{ cert }]) => cert), ...leafCertificates];
  assert.equal(certificates.length, 14);
  for (const pem of certificates) assert.ok(Date.parse(new X509Certificate(pem).validFrom) <= Date.now() - 300_000);
});

test("adding or removing a name reissues the API server's certificate alone, and reordering reissues nothing", async () => {
  const acceptedKeys = await generateAcceptedKeys();
  const issueWithSans = (certSANs, hostFiles) => issueFiles(acceptedKeys, { apiServer: { certSANs } }, hostFiles);
  const initialFiles = await issueWithSans(["a.example", "2001:db8::1"]);
  assert.deepEqual(
    listChangedPaths(initialFiles, await issueWithSans(["2001:DB8:0::1", "A.example"], initialFiles)),
    [],
  );
  const updatedFiles = await issueWithSans(["b.example", "2001:db8::1"], initialFiles);
  assert.deepEqual(listChangedPaths(initialFiles, updatedFiles), [
    `${PKI_DIR}/apiserver.crt`,
    `${PKI_DIR}/apiserver.key`,
  ]);
  assert.deepEqual(
    listCertificateSans(updatedFiles, "apiserver").filter((name) => name.endsWith(".example")),
    ["b.example"],
  );
});

test("a node's lower-case name and its one address are in each of its serving certificates", async () => {
  const files = await issueFiles(
    await generateAcceptedKeys(),
    {},
    {},
    createControlPlane({ address: "198.51.100.7" }, "NUC-1"),
  );
  assert.equal(new X509Certificate(files[`${PKI_DIR}/etcd/peer.crt`]).subject, "CN=nuc-1");
  for (const name of ["apiserver", "etcd/server", "etcd/peer"])
    assert.match(
      new X509Certificate(files[`${PKI_DIR}/${name}.crt`]).subjectAltName,
      /(?=.*DNS:nuc-1).*:198\.51\.100\.7/,
    );
});

test("a corrupted certificate or a mismatched key is replaced", async () => {
  const acceptedKeys = await generateAcceptedKeys();
  const initialFiles = await issueFiles(acceptedKeys);
  const corruptedFiles = {
    [`${PKI_DIR}/apiserver.key`]: initialFiles[`${PKI_DIR}/etcd/peer.key`],
    "/etc/kubernetes/admin.conf": "{",
  };
  assert.deepEqual(
    listChangedPaths(initialFiles, await issueFiles(acceptedKeys, {}, { ...initialFiles, ...corruptedFiles })),
    [`${PKI_DIR}/apiserver.crt`, ...Object.keys(corruptedFiles)],
  );
});

test("a certificate is reissued for its age, its CA, its subject, its key type or its lifetime", async () => {
  const [ca, otherCa, key] = await Promise.all([
    generateTestCa("a"),
    generateTestCa("a"),
    generatePrivateKey(POLICY.algorithm),
  ]);
  const identity = { commonName: "leaf", usages: ["client"] };
  const pem = issueCertificate(identity, key, ca, POLICY.lifetimeSeconds);
  const findReasonAfter = (days) =>
    findReissueReason(identity, pem, ca.cert, POLICY, Date.now() + days * DAY_SECONDS * 1000);
  assert.deepEqual([19, 21, 31].map(findReasonAfter), [undefined, "in the last third of its lifetime", "expired"]);
  assert.equal(findReissueReason(identity, pem, otherCa.cert, POLICY), "new CA");
  assert.equal(findReissueReason({ ...identity, organization: "o" }, pem, ca.cert, POLICY), "new subject");
  assert.equal(findReissueReason(identity, pem, ca.cert, { ...POLICY, algorithm: "RSA-2048" }), "new key algorithm");
  assert.equal(findReissueReason(identity, pem, ca.cert, { ...POLICY, lifetimeSeconds: DAY_SECONDS }), "new lifetime");
});

test("while a CA rotates, a client that trusts only the old one can verify the new certificate", async () => {
  const acceptedKeys = await generateAcceptedKeys();
  const [oldCa] = acceptedKeys.ca;
  const files = await issueFiles({ ...acceptedKeys, ca: [await generateTestCa("kubernetes"), oldCa] });
  const [leaf, crossSignedCa] = splitCertificates(files[`${PKI_DIR}/apiserver.crt`]).map(
    (pem) => new X509Certificate(pem),
  );
  assert.ok(crossSignedCa.ca && leaf.checkIssued(crossSignedCa) && leaf.verify(crossSignedCa.publicKey));
  assert.ok(crossSignedCa.verify(new X509Certificate(oldCa.cert).publicKey));
});

test("a new certificate with any names is signed by its CA and is not due for reissue", async () => {
  const [ca, key] = await Promise.all([generateTestCa("a"), generatePrivateKey(POLICY.algorithm)]);
  const name = fc.oneof(fc.domain(), fc.ipV4(), fc.ipV6()).map(normalizeHost);
  const property = fc.property(fc.uniqueArray(name, { maxLength: 8 }), (names) => {
    const identity = { commonName: "leaf", subjectAltNames: names, usages: ["server"] };
    assert.equal(
      findReissueReason(identity, issueCertificate(identity, key, ca, POLICY.lifetimeSeconds), ca.cert, POLICY),
      undefined,
    );
  });
  await fc.assert(property, { seed: 1, numRuns: 60 });
});

test("a certificate's organization is read back unchanged, and is undefined if it has none", async () => {
  const [ca, key] = await Promise.all([generateTestCa("a"), generatePrivateKey(POLICY.algorithm)]);
  for (const organization of ["pulumi-kubeadm:user:1f", 'a, b+"c" \\ é', undefined]) {
    const pem = issueCertificate({ commonName: "O=other", organization, usages: ["client"] }, key, ca, DAY_SECONDS);
    assert.equal(listOrganizations(pem)[0], organization);
  }
});

test("an ECDSA key is generated without a turn of the event loop", async () => {
  const keyPromise = generatePrivateKey("ECDSA-P256");
  await Promise.resolve();
  assert.match(await Promise.race([keyPromise, Promise.resolve("pending")]), /BEGIN EC PRIVATE KEY/);
});
