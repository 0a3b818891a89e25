import { findArgValue } from "../args.ts";
import { applyDefaults } from "../defaults.ts";
import {
  isInSubnet,
  getIpv6NodeMaskSize,
  isIPv6,
  getNthAddress,
  getPrefixLength,
  parseSubnets,
} from "../../util/network.ts";
import type { ClusterSettings, ExtraArgs } from "../types/index.ts";
import type { Validator } from "./validator.ts";

export const getAddressFamily = (addressOrCidr: string): string => (isIPv6(addressOrCidr) ? "IPv6" : "IPv4");
const getAddressBitCount = (cidr: string): number => (isIPv6(cidr) ? 128 : 32);

const MASK_FLAG = "node-cidr-mask-size";
const getMaskFlagName = (cidr: string): string => `${MASK_FLAG}-${getAddressFamily(cidr).toLowerCase()}`;
const findConfiguredMask = (cidr: string, args?: ExtraArgs): string | undefined =>
  findArgValue(args, getMaskFlagName(cidr)) ?? findArgValue(args, MASK_FLAG);

/** Returns the mask size of each node's range in the pod subnet `cidr`. `args` are the controller manager's flags. */
export const getNodeMaskSize = (cidr: string, args?: ExtraArgs): number =>
  Number(findConfiguredMask(cidr, args) ?? (isIPv6(cidr) ? getIpv6NodeMaskSize(getPrefixLength(cidr)) : 24));

export const allocatesSubnets = (args?: ExtraArgs): boolean => findArgValue(args, "allocate-node-cidrs") !== "false";

function validateNodeMask(cidr: string, args?: ExtraArgs): string | undefined {
  const [prefix, mask] = [getPrefixLength(cidr), getNodeMaskSize(cidr, args)];
  const fix = `or set ${getMaskFlagName(cidr)} in controllerManager.extraArgs`;
  if (!Number.isInteger(mask) || mask > getAddressBitCount(cidr))
    return `the node mask for ${cidr} must be an integer up to ${getAddressBitCount(cidr)}. Correct it in controllerManager.extraArgs.`;
  if (isIPv6(cidr) && prefix > 112 && !findConfiguredMask(cidr, args))
    return `${cidr} is too small to share among nodes. Use /112 or larger.`;
  if (mask < prefix) return `${cidr} is smaller than the /${mask} that each node gets. Use a larger subnet, ${fix}.`;
  if (mask - prefix > 16)
    return `${cidr} is more than 16 bits larger than the /${mask} that each node gets. Use a smaller subnet, ${fix}.`;
  return undefined;
}

function validateNodeMasks(validator: Validator<ClusterSettings>, podSubnets: string[]): void {
  const args = validator.value.controllerManager?.extraArgs;
  if (!validator.isValidAndKnown("controllerManager.extraArgs") || !allocatesSubnets(args)) return;
  const hasFamilyFlag = ["ipv4", "ipv6"].some((family) => findArgValue(args, `${MASK_FLAG}-${family}`));
  if (findArgValue(args, MASK_FLAG) && (podSubnets.length > 1 || hasFamilyFlag)) {
    return validator.report(
      "controllerManager.extraArgs",
      `${MASK_FLAG} works only alone and with one pod subnet. Use ${MASK_FLAG}-ipv4 and ${MASK_FLAG}-ipv6.`,
    );
  }
  for (const message of podSubnets.map((cidr) => validateNodeMask(cidr, args)))
    if (message) validator.report("networking.podSubnet", message);
}

function validateServiceSubnetSizes(validator: Validator<ClusterSettings>, serviceSubnets: string[]): void {
  for (const cidr of serviceSubnets) {
    const bitCount = getAddressBitCount(cidr);
    if (getPrefixLength(cidr) < bitCount - 20 || getPrefixLength(cidr) > bitCount - 4)
      validator.report(
        "networking.serviceSubnet",
        `${cidr} must have a mask from /${bitCount - 20} to /${bitCount - 4}.`,
      );
  }
}

export function validateNetworks(validator: Validator<ClusterSettings>): void {
  const { networking } = applyDefaults({ kubernetesVersion: "", networking: validator.value.networking });
  const listSubnets = (name: "podSubnet" | "serviceSubnet"): string[] =>
    validator.isValidAndKnown(["networking", name]) ? parseSubnets(networking[name]) : [];
  const [podSubnets, serviceSubnets] = [listSubnets("podSubnet"), listSubnets("serviceSubnet")];
  validateNodeMasks(validator, podSubnets);
  validateServiceSubnetSizes(validator, serviceSubnets);
  if (podSubnets.length === 0 || serviceSubnets.length === 0) return;
  if (
    getAddressFamily(podSubnets[0]!) !== getAddressFamily(serviceSubnets[0]!) ||
    serviceSubnets.length > podSubnets.length
  ) {
    const formatFamilies = (cidrs: string[]): string => cidrs.map(getAddressFamily).join(", ");
    validator.report(
      "networking.serviceSubnet",
      `is ${formatFamilies(serviceSubnets)}, but podSubnet is ${formatFamilies(podSubnets)}. Give both the same families in the same order.`,
    );
  }
  for (const podSubnet of podSubnets) {
    const serviceSubnet = serviceSubnets.find(
      (cidr) => isInSubnet(getNthAddress(cidr, 0), podSubnet) || isInSubnet(getNthAddress(podSubnet, 0), cidr),
    );
    if (serviceSubnet)
      validator.report(
        "networking.podSubnet",
        `${podSubnet} overlaps serviceSubnet ${serviceSubnet}. Choose separate ranges.`,
      );
  }
}
