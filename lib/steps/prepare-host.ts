// Claims a host, and downloads what it needs without disrupting it.
import { randomBytes } from "node:crypto";
import type { Download } from "../config/artifacts.ts";
import { isHostConfigurationPath } from "../config/host-configuration.ts";
import { BINARIES_DIR, CNI_PLUGINS_DIR, REGISTRIES_DIR } from "../config/paths.ts";
import type { HostClient } from "../host/host-client.ts";
import { findImageCredentials } from "../render/registry-credentials.ts";
import type { PrepareStep } from "../state/steps.ts";
import type { StepDependencies } from "./dependencies.ts";
import { setUpOperatingSystem } from "./set-up-host.ts";

const isCrictl = ({ directory }: Download): boolean => directory.startsWith(`${BINARIES_DIR}/crictl-`);

async function downloadAndPull(
  host: HostClient,
  { spec, runOptions, files, secrets }: PrepareStep,
  downloads: Download[],
): Promise<void> {
  const downloadBinaries = async (subset: Download[]): Promise<void> => {
    if (subset.length > 0) await host.downloadBinaries(subset, { mirror: secrets.mirror, proxy: secrets.proxy });
  };
  const credentials = findImageCredentials(files, [...spec.images, runOptions.sandboxImage ?? []].flat());
  const pullImages = (): Promise<void> =>
    host.pullImages({
      images: spec.images,
      sandboxImage: runOptions.sandboxImage,
      pullPolicy: spec.pullPolicy,
      isSerial: spec.serialPulls,
      ...(Object.keys(credentials).length > 0 && { credentials }),
    });
  if (spec.hostProperties.isRuntimeManaged) {
    await downloadBinaries(downloads);
    // A runtime that is already running keeps its files until the reconcile step has drained the node.
    await host.ensureRuntimeStarted(files.filter(({ path }) => !isHostConfigurationPath(path)));
    return pullImages();
  }
  await Promise.all([
    downloadBinaries(downloads.filter(isCrictl)).then(pullImages),
    downloadBinaries(downloads.filter((download) => !isCrictl(download))),
  ]);
}

/** Returns the claim, which Pulumi stores and passes to each later run. */
export async function prepareHost(step: PrepareStep, dependencies: StepDependencies): Promise<string> {
  const { spec, runOptions, files, secrets } = step;
  const claimId = dependencies.previousOutput || randomBytes(16).toString("hex");
  if (spec.isPaused) return claimId;
  using host = await dependencies.connectHost({ name: spec.name, ssh: secrets.ssh }, spec.criSocket);
  await host.addClaim({
    clusterId: spec.clusterId,
    claimId,
    machine: spec.machine,
    isAdopting: !!runOptions.isAdopting,
    staleClaimIds: runOptions.staleClaimIds ?? [],
  });
  const runtime = await setUpOperatingSystem(host, step, dependencies);
  const registryFiles = files.filter(({ path }) => path.startsWith(REGISTRIES_DIR));
  if (registryFiles.length > 0) await host.installFiles(registryFiles);
  // A runtime that has just been reconfigured may report other values than the plan read.
  const cniDirectory = runOptions.cniDirectory && (runtime?.cniDirectory ?? runOptions.cniDirectory);
  const sandboxImage = runtime?.sandboxImage ?? runOptions.sandboxImage;
  const shouldInstallPlugins =
    spec.hostProperties.isRuntimeManaged || (cniDirectory !== undefined && !(await host.hasCniPlugins(cniDirectory)));
  const cniPlugins = shouldInstallPlugins ? spec.cniPlugins : undefined;
  dependencies.logProgress("downloading binaries and pulling images");
  await downloadAndPull(host, { ...step, runOptions: { ...runOptions, sandboxImage } }, [
    ...spec.downloads,
    ...(cniPlugins ? [cniPlugins] : []),
  ]);
  if (cniPlugins) await host.installCniPlugins(cniPlugins.directory, cniDirectory ?? CNI_PLUGINS_DIR);
  return claimId;
}
