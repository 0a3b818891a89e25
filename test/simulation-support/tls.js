// Verifies the real certificates that the library issues.
import { X509Certificate } from "node:crypto";
import { parseCertificate } from "../../lib/pki/certificates.ts";
import { memoize } from "./values.js";

export const splitPem = memoize(
  (pem) => pem.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----\n?/g) ?? [],
);

// The library verifies the same certificates in every plan and step, which would take a tenth of the simulations' time.
const { verify } = X509Certificate.prototype;
const resultsByCertificate = new WeakMap();
X509Certificate.prototype.verify = function (publicKey) {
  const results = resultsByCertificate.getOrInsertComputed(this, () => new WeakMap());
  return results.getOrInsertComputed(publicKey, () => verify.call(this, publicKey));
};

const isIssuedBy = (pem, issuer) => parseCertificate(pem).verify(parseCertificate(issuer).publicKey);

const getVerifier = memoize((caBundle) =>
  memoize((chain) => {
    const [leaf, ...intermediates] = splitPem(chain);
    const isIssuedByCa = (pem) => splitPem(caBundle).some((ca) => isIssuedBy(pem, ca));
    const isValid =
      leaf && (isIssuedByCa(leaf) || intermediates.some((pem) => isIssuedBy(leaf, pem) && isIssuedByCa(pem)));
    return isValid ? Date.parse(parseCertificate(leaf).validTo) : 0;
  }),
);

/** Whether `chain` leads to a CA in `caBundle` and has not expired. */
export const isTrusted = (chain = "", caBundle = "") => getVerifier(caBundle)(chain) > Date.now();

/** Each side is `{ ca, cert }`. */
export const canHandshake = (client, server) => isTrusted(server.cert, client.ca) && isTrusted(client.cert, server.ca);
