// The stored keys of the prepare step's changes to the operating system.
import {
  CONTAINERD_CHANGES,
  FIREWALL_NAMES,
  type FirewallRule,
  type FirewallSpec,
  type HostSetup,
} from "../os/host-setup.ts";
import {
  booleanCodec,
  createArrayCodec,
  createEnumCodec,
  createObjectCodec,
  createOptionalCodec,
  numberCodec,
  stringCodec,
} from "./codec.ts";

const optionalStrings = createOptionalCodec(createArrayCodec(stringCodec));
const optionalBoolean = createOptionalCodec(booleanCodec);

const firewallRule = createObjectCodec<FirewallRule>({
  chain: ["chain", createEnumCodec(["input", "forward"])],
  sources: ["sources", optionalStrings],
  destination: ["destination", createOptionalCodec(stringCodec)],
  protocol: ["protocol", createOptionalCodec(createEnumCodec(["tcp", "udp", "ipip"]))],
  ports: ["ports", createOptionalCodec(createArrayCodec(numberCodec))],
});

export const firewallCodec = createOptionalCodec(
  createObjectCodec<FirewallSpec>({
    names: ["names", createArrayCodec(createEnumCodec(FIREWALL_NAMES))],
    rules: ["rules", createArrayCodec(firewallRule)],
  }),
);

export const hostSetupCodec = createOptionalCodec(
  createObjectCodec<HostSetup>({
    packages: ["packages", optionalStrings],
    shouldApplyConfiguration: ["applyConfiguration", optionalBoolean],
    kernelModules: ["kernelModules", optionalStrings],
    swapUnits: ["swapUnits", optionalStrings],
    shouldUnmaskSwap: ["unmaskSwap", optionalBoolean],
    shouldClearNetwork: ["clearNetwork", optionalBoolean],
    shouldAllowCurl: ["allowCurl", optionalBoolean],
    containerd: [
      "containerd",
      createOptionalCodec(
        createObjectCodec({
          configPath: ["configPath", stringCodec],
          changes: ["changes", createArrayCodec(createEnumCodec(CONTAINERD_CHANGES))],
        }),
      ),
    ],
  }),
);
