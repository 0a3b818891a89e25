// The table of OS families.
import { debian } from "./families/debian.ts";
import { fedoraCoreOs } from "./families/fedora-coreos.ts";
import { flatcar } from "./families/flatcar.ts";
import { redHat } from "./families/red-hat.ts";
import { suse } from "./families/suse.ts";
import type { OsFamily, OsPackages, Tool } from "./family.ts";

/** The first match is used, so a variant precedes its distribution. */
export const OS_FAMILIES: OsFamily[] = [flatcar, fedoraCoreOs, debian, redHat, suse];

export const findOsFamily = (os: { ids: string[]; variantId?: string }): OsFamily | undefined =>
  OS_FAMILIES.find(
    ({ ids, variantId }) => os.ids.some((id) => ids.includes(id)) && (!variantId || variantId === os.variantId),
  );

export function listToolPackages(
  { byTool, byKernelTag = {} }: OsPackages,
  tool: Tool,
  kernelRelease: string,
): string[] {
  const overrides = Object.entries(byKernelTag).find(([tag]) => kernelRelease.includes(tag))?.[1];
  return overrides?.[tool] ?? byTool[tool] ?? [tool];
}
