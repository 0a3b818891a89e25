// Schemas and rules for scalar settings.
import ipaddr from "ipaddr.js";
import { posix } from "node:path";
import { isDuration, parseDurationSeconds } from "../../util/duration.ts";
import {
  normalizeHost,
  isAddress,
  isIPv6,
  getNetworkAddress,
  parseEndpoint,
  parseSubnets,
} from "../../util/network.ts";
import { integerSchema, requirePattern, stringSchema, type Rule, type Schema } from "./build.ts";

const LABEL = "[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?";
const DNS_NAME = new RegExp(`^(?=.{1,253}$)${LABEL}(?:\\.${LABEL})*$`, "i");
const isHost = (host: string): boolean => isAddress(host) || (DNS_NAME.test(host) && !/^[\d.]+$/.test(host));

export const requireNonEmpty: Rule = (value) =>
  value.trim() === "" && "is empty. Set a value, or leave the setting out.";
export const requireSingleLine: Rule = (value) =>
  /\p{Cc}/u.test(value) && "must be one line, with no control characters.";
export const requireDnsName = requirePattern(
  DNS_NAME,
  'a DNS name: letters, digits and "-", in parts of at most 63 characters with "." between',
);
export const requireDnsLabel = requirePattern(
  new RegExp(`^${LABEL}$`),
  'at most 63 lower-case letters, digits and "-"',
);
export const requireQualifiedName = requirePattern(
  /^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?\/)?[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?$/,
  'a name such as "disk" or "example.com/disk", with at most 63 letters, digits, "-", "_" and "." after the "/"',
);

export const anyStringSchema = stringSchema();
export const singleLineSchema = stringSchema(requireNonEmpty, requireSingleLine);
export const portSchema = integerSchema(1, 65535);
export const labelValueSchema = stringSchema(
  requirePattern(
    /^([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?$/,
    'at most 63 letters, digits, "-", "_" and ".", with a letter or digit at each end',
  ),
);
export const requestIdSchema = stringSchema(
  requirePattern(
    /^[A-Za-z0-9][\w.:+-]{0,63}$/,
    'at most 64 letters, digits and "._:+-", starting with a letter or digit, such as "2026-03-01"',
  ),
);
export const imageNameSchema = stringSchema(
  requirePattern(
    /^[\w[][\w.:/@[\]-]*(?<![/:])$/,
    'an image name such as "registry.example.com/k8s", with no "/" at the end',
  ),
  (v) => v.includes("://") && "must not have a scheme. Remove it.",
);
export const imageTagSchema = stringSchema(
  requirePattern(/^\w[\w.-]{0,127}(@sha256:[0-9a-f]{64})?$/, 'an image tag such as "3.6.5-0"'),
);
export const socketSchema = stringSchema(
  requirePattern(/^unix:\/\/\/\S+$/, 'a socket URL such as "unix:///run/containerd/containerd.sock"'),
);
export const pemSchema = stringSchema(
  requirePattern(/-----BEGIN [A-Z ]+-----/, "the PEM content itself, not a path or base64"),
);
export const versionSchema = stringSchema(
  requirePattern(
    /^v?(0|[1-9]\d*)\.(0|[1-9]\d*)\.(0|[1-9]\d*)(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?$/,
    'a full version such as "1.34.3". Labels such as "stable" would change between runs',
  ),
);

const requireDuration: Rule = (value) =>
  !isDuration(value) && 'must be a duration such as "90s", "5m" or "8760h". Hours are the largest unit.';
export const durationSchema = stringSchema(requireDuration);
export const positiveDurationSchema = stringSchema(
  requireDuration,
  (value) => parseDurationSeconds(value) <= 0 && "must be longer than zero.",
);

export const addressSchema = stringSchema(
  (value) => !isAddress(value) && "must be an IP address, with no port, mask or leading zeros.",
);
export const certificateNameSchema = stringSchema(
  (value) =>
    !isHost(value.replace(/^\*\.(?=.*[a-z])/i, "")) &&
    'must be an IP address or a DNS name, which may start with "*.".',
);

export const endpointSchema = stringSchema((value) => {
  if (value.includes("/")) return 'must be "host" or "host:port". Remove the scheme and path.';
  const { host, port } = parseEndpoint(value);
  return (
    !(isHost(host) && port >= 1 && port <= 65535) &&
    'must be "host", "host:port" or "[IPv6]:port", with a port from 1 to 65535.'
  );
});

export const createUrlSchema = (...schemes: string[]): Schema<string> =>
  stringSchema(
    (value) =>
      !(URL.canParse(value) && !/\s/.test(value) && schemes.some((scheme) => value.startsWith(`${scheme}://`))) &&
      `must be a URL that starts with ${schemes.map((s) => `${s}://`).join(" or ")}.`,
  );
export const httpUrlSchema = createUrlSchema("https", "http");

export const requireAbsolutePath: Rule = (value) =>
  value.startsWith("/") ? requireSingleLine(value) : 'must be an absolute path, starting with "/".';
export const requireNormalizedPath: Rule = (value) =>
  (posix.normalize(value) !== value || value.endsWith("/")) &&
  'must have no "." or ".." parts, and no doubled or trailing "/".';
export const absolutePathSchema = stringSchema(requireAbsolutePath);
export const directorySchema = stringSchema(requireAbsolutePath, (value) =>
  value === "/" ? "must not be the root directory." : requireNormalizedPath(value.replace(/\/$/, "")),
);

function validateCidr(cidr: string): string | undefined {
  const [host = "", prefix = "", extra] = cidr.split("/");
  if (!isAddress(host) || !/^(0|[1-9]\d*)$/.test(prefix) || extra !== undefined || !ipaddr.isValidCIDR(cidr)) {
    return 'must be a CIDR such as "10.244.0.0/16", or one of each family with a comma between.';
  }
  const networkAddress = getNetworkAddress(cidr);
  return networkAddress === `${normalizeHost(host)}/${prefix}`
    ? undefined
    : `has bits set beyond its mask. Write "${networkAddress}".`;
}

export const subnetListSchema = stringSchema(
  (value) => parseSubnets(value).map(validateCidr).find(Boolean),
  (value) =>
    new Set(parseSubnets(value).map(isIPv6)).size < parseSubnets(value).length &&
    "has two subnets of one family. Give at most one IPv4 and one IPv6 subnet.",
);
