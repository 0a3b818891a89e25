import { isAddress, isInSubnet, parseEndpoint } from "../../util/network.ts";
import type { AddonSettings } from "../types/addons.ts";
import { addRules, arraySchema, booleanSchema, createOptionsSchema, recordSchema, stringSchema } from "./build.ts";
import { requireDnsName } from "./scalars.ts";

/** The limit of CoreDNS's `forward` plugin. */
const MAX_NAME_SERVER_COUNT = 15;

export const addonsSchema = createOptionsSchema<AddonSettings>({ metricsServer: booleanSchema });

const nameServerSchema = stringSchema((value) => {
  const { host, port } = parseEndpoint(value, 53);
  if (value.includes("/") || !isAddress(host) || port < 1 || port > 65535)
    return 'must be an IP address with an optional port, such as "192.0.2.53", "192.0.2.53:5353" or "[2001:db8::53]:5353".';
  return (
    ["127.0.0.0/8", "0.0.0.0/32", "::/127"].some((cidr) => isInSubnet(host, cidr)) &&
    "is a local address, which in CoreDNS's pod is CoreDNS itself. Use an address that pods can reach."
  );
});

export const nameServersSchema = addRules(
  arraySchema(nameServerSchema),
  ({ length }) =>
    (length === 0 || length > MAX_NAME_SERVER_COUNT) &&
    `has ${length} name servers. Give from 1 to ${MAX_NAME_SERVER_COUNT}.`,
);

export const stubZonesSchema = recordSchema(nameServersSchema, (zone) => requireDnsName(zone.replace(/\.$/, "")));
