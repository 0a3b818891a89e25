// Normalizes the non-canonical values that kubeadm accepts, as kubeadm interprets them.
import ipaddr from "ipaddr.js";
import { normalizeHost, getNetworkAddress, parseSubnets } from "../util/network.ts";
import type { KubeadmDocuments } from "./documents.ts";
import { CLUSTER, INIT, JOIN } from "./kinds.ts";

const stripLeadingZeros = (text: string): string =>
  text.replace(/^\d+(\.\d+){3}(?=$|[/:])/, (address) => address.split(".").map(Number).join("."));

function normalizeSubnet(originalCidr: string): string {
  const cidr = stripLeadingZeros(originalCidr);
  if (!ipaddr.isValidCIDR(cidr) || !/:|^(\d+\.){3}/.test(cidr)) return cidr;
  return getNetworkAddress(cidr).startsWith(`${normalizeHost(cidr.split("/")[0]!)}/`) ? cidr : getNetworkAddress(cidr);
}

const normalizeSubnets = (list: string): string => parseSubnets(list).map(normalizeSubnet).join(",");
const addSocketScheme = (socket: string): string => (socket.startsWith("/") ? `unix://${socket}` : socket);

const NORMALIZERS: Record<string, (text: string) => string> = {
  [`${INIT}.localAPIEndpoint.advertiseAddress`]: stripLeadingZeros,
  [`${JOIN}.controlPlane.localAPIEndpoint.advertiseAddress`]: stripLeadingZeros,
  [`${CLUSTER}.controlPlaneEndpoint`]: stripLeadingZeros,
  [`${CLUSTER}.apiServer.certSANs`]: stripLeadingZeros,
  [`${CLUSTER}.etcd.local.serverCertSANs`]: stripLeadingZeros,
  [`${CLUSTER}.etcd.local.peerCertSANs`]: stripLeadingZeros,
  [`${CLUSTER}.networking.podSubnet`]: normalizeSubnets,
  [`${CLUSTER}.networking.serviceSubnet`]: normalizeSubnets,
  [`${INIT}.nodeRegistration.criSocket`]: addSocketScheme,
  [`${JOIN}.nodeRegistration.criSocket`]: addSocketScheme,
  "ResetConfiguration.criSocket": addSocketScheme,
};

export function normalizeValues(documents: KubeadmDocuments): void {
  for (const [fieldPath, normalize] of Object.entries(NORMALIZERS)) {
    const normalizeAndWarn = (value: unknown): unknown => {
      if (typeof value !== "string" || normalize(value) === value) return value;
      documents.addWarning(fieldPath, `"${value}" is read as "${normalize(value)}".`);
      return normalize(value);
    };
    const value = documents.getField(fieldPath);
    if (value !== undefined)
      documents.replaceField(fieldPath, Array.isArray(value) ? value.map(normalizeAndWarn) : normalizeAndWarn(value));
  }
}
