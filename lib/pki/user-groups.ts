// A certificate cannot be revoked, so a user's role is bound to a random group that only that user's certificates have.
import { randomBytes } from "node:crypto";
import { listOrganizations, type CertificateIdentity } from "./certificates.ts";

const BINDING_GROUP_PREFIX = "pulumi-kubeadm:user:";

/** A certificate from format 1 has no such group, and keeps the binding to its user name. */
export const findBindingGroup = (pem: string): string | undefined =>
  listOrganizations(pem).find((group) => group.startsWith(BINDING_GROUP_PREFIX));

/** The binding group of `existingCert` is kept for as long as the user's entry exists. */
export const getUserIdentity = (
  commonName: string,
  groups: string[] | undefined,
  existingCert: string | undefined,
): CertificateIdentity => ({
  commonName,
  organization: existingCert ? findBindingGroup(existingCert) : BINDING_GROUP_PREFIX + randomBytes(8).toString("hex"),
  groups,
  usages: ["client"],
});
