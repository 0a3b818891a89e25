import type { OsFamily } from "../family.ts";

/** The image has every tool and containerd. All of `/usr` is read-only, so binaries are linked in `/opt/bin`. */
export const flatcar: OsFamily = { name: "Flatcar", ids: ["flatcar"] };
