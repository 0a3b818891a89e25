import { ARCH, getDownloads } from "../config/artifacts.ts";
import { getKubeletVersion } from "../config/defaults.ts";
import { UNKNOWN, UserError } from "../util/errors.ts";
import { formatUniqueLines } from "./io.ts";
import { readPackageManifest } from "./packages.ts";
import { listNodeConfigs, loadClusterConfig, type StackOptions } from "./stack.ts";

const PROVIDERS = ["@pulumi/command", "@pulumi/kubernetes"];

/** This machine's GOOS and GOARCH. */
const getLocalPlatform = (): string =>
  `${process.platform}-${process.arch}`.replace("win32", "windows").replace("x64", "amd64");

function getPluginUrl(provider: string, platform: string): string {
  try {
    const { name, version } = readPackageManifest(provider).pulumi!;
    const archive = `pulumi-resource-${name}-v${version}-${platform}.tar.gz`;
    return `https://github.com/pulumi/pulumi-${name}/releases/download/v${version}/${archive}`;
  } catch (cause) {
    throw new UserError(`${provider} decides its plugin's version, and is not installed. Install it.`, { cause });
  }
}

export async function run(options: StackOptions & { arch?: string[]; platform?: string }): Promise<string> {
  const { arch = ["amd64"], platform = getLocalPlatform() } = options;
  const config = await loadClusterConfig({ ...options, address: UNKNOWN });
  const poolWorkers = Object.keys(config.pools ?? {}).map((pool) => ({ role: "worker" as const, pool }));
  const nodeDownloads = [...poolWorkers, ...listNodeConfigs(config)].flatMap((node) =>
    Object.values(getDownloads(config, getKubeletVersion(config, node))),
  );
  const urls = [...Object.values(getDownloads(config)), ...nodeDownloads].flatMap(({ url, checksumUrl }) => [
    url,
    checksumUrl,
  ]);
  return formatUniqueLines([
    ...arch.flatMap((name) => urls.map((url) => url.replaceAll(ARCH, name))),
    ...PROVIDERS.map((provider) => getPluginUrl(provider, platform)),
  ]);
}
