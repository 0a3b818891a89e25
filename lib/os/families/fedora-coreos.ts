import type { OsFamily } from "../family.ts";

/** The image has every tool and containerd. `/usr` is read-only, and `/usr/local` and `/opt` link into `/var`. */
export const fedoraCoreOs: OsFamily = { name: "Fedora CoreOS", ids: ["fedora"], variantId: "coreos" };
