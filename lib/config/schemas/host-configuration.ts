import { UNKNOWN } from "../../util/errors.ts";
import type { HostConfigurationSettings } from "../types/host-configuration.ts";
import { addRules, arraySchema, recordSchema, requirePattern, stringSchema, type OptionalSchemas } from "./build.ts";
import { requireNonEmpty, requireSingleLine, subnetListSchema } from "./scalars.ts";

// apt-get reads a trailing "-" as a request to remove the package.
const requirePackageName = requirePattern(
  /^[A-Za-z0-9]([\w.+-]*[\w+])?$/,
  'a package name such as "nfs-common", with no version, path or option. Install other packages in `setupCommand`',
);
const requireModuleName = requirePattern(
  /^\w[\w-]*$/,
  'a module name such as "dm_crypt", with no parameters. Write those to /etc/modprobe.d in `setupCommand`',
);
const requireSysctlKey = requirePattern(/^[a-z]+(\.[\w:@-]+(\/[\w:@-]+)*)+$/, 'a key such as "vm.max_map_count"');

/** The kubelet and its unit set these at each start, so another value would not last. */
const KUBELET_SYSCTLS: Record<string, string> = {
  "kernel.panic": "10",
  "kernel.panic_on_oops": "1",
  "net.bridge.bridge-nf-call-iptables": "1",
  "net.ipv4.ip_forward": "1",
  "vm.overcommit_memory": "1",
  "vm.panic_on_oom": "0",
};

const sysctlsSchema = addRules(
  recordSchema(
    stringSchema(requireNonEmpty, (value) => requireSingleLine(value.trim().replaceAll("\t", " "))),
    requireSysctlKey,
  ),
  (sysctls) => {
    const entry = Object.entries(KUBELET_SYSCTLS).find(
      ([key, value]) => ![value, UNKNOWN].includes(sysctls[key]?.trim() ?? value),
    );
    return entry && `has ${entry[0]}, which is set to ${entry[1]} at each start of the kubelet. Remove it.`;
  },
);

export const hostConfigurationSchemas: OptionalSchemas<HostConfigurationSettings> = {
  packages: arraySchema(stringSchema(requirePackageName)),
  kernelModules: arraySchema(stringSchema(requireModuleName)),
  sysctls: sysctlsSchema,
  setupCommand: stringSchema(requireNonEmpty),
  nodeSubnets: arraySchema(
    addRules(subnetListSchema, (value) => value.includes(",") && "must be one CIDR. Give each its own entry."),
  ),
};
