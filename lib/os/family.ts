/** The commands that the library's scripts and units call, apart from Bash, coreutils and systemd. */
export const REQUIRED_TOOLS = [
  "curl",
  "ip",
  "flock",
  "setsid",
  "findmnt",
  "tar",
  "gzip",
  "openssl",
  "iptables",
  "modprobe",
  "sysctl",
] as const;

export type Tool = (typeof REQUIRED_TOOLS)[number] | "age" | "rclone";

export type PackagesByTool = Partial<Record<Tool, string[]>>;

export interface OsPackages {
  manager: "apt-get" | "dnf" | "zypper";
  /** The packages of the tools whose package has another name. */
  byTool: PackagesByTool;
  /** Overrides `byTool` on the hosts whose kernel release contains the key. */
  byKernelTag?: Record<string, PackagesByTool>;
  /** Returns the packages with the modules that a minimal installation of this kernel lacks. */
  listModulePackages(osId: string, kernelRelease: string): string[];
  /** The SELinux policy for container runtimes, if the base policy needs one. */
  containerPolicy?: string;
}

export interface OsFamily {
  name: string;
  /** The values of `ID` and `ID_LIKE` in os-release(5). */
  ids: string[];
  /** If present, `VARIANT_ID` must have this value. */
  variantId?: string;
  /** Absent for an immutable image. */
  packages?: OsPackages;
}
