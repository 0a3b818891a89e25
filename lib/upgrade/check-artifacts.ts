// Whether a host can get the binaries and images of an upgrade. Only a "not found" response proves that one is missing.
import { ARCH, type Download } from "../config/artifacts.ts";
import { REGISTRIES_DIR } from "../config/paths.ts";
import type { DownloadAccess } from "../host/downloads.ts";
import type { HostClient } from "../host/host-client.ts";
import type { HostFacts } from "../host/host-state.ts";
import type { ProbeResult, UrlProbe } from "../host/inspector.ts";
import type { PrepareStep } from "../state/steps.ts";
import { mapInBatches } from "../util/batches.ts";
import { getErrorMessage } from "../util/errors.ts";
import type { ConnectHost } from "./check-api.ts";
import { formatList, type Finding } from "./findings.ts";
import { probeImages } from "./probe-images.ts";
import { formatImageReference, parseImageReference } from "./registry-endpoints.ts";

export interface ArtifactRequest {
  /** It has the host's credentials, mirrors and pull policy. */
  step: PrepareStep;
  facts: Pick<HostFacts, "architecture" | "runtime">;
  downloads: Download[];
  images: string[];
}

const isFound = ({ status = 0 }: ProbeResult): boolean => status >= 200 && status < 300;
export const isNotFound = ({ status }: ProbeResult): boolean => status === 404 || status === 410;
export const describeResult = ({ status, error }: ProbeResult): string => (status ? `HTTP status ${status}` : error);
const stripCredentials = (url: string): string => url.replace(/(?<=\/\/)[^/]*@/, "");

const getProxyOptions = ({ proxy }: DownloadAccess): UrlProbe["options"] => ({
  proxy: proxy?.url,
  noproxy: proxy?.except,
});

/** A GET request like that of the download itself, since some servers answer HEAD differently. */
export function createDownloadProbe(url: string, isMirrored: boolean, access: DownloadAccess): UrlProbe {
  const { username, password = "", ca } = (isMirrored && access.mirror) || {};
  return { ca, options: { ...getProxyOptions(access), url, user: username && `${username}:${password}` } };
}

async function checkDownloads(host: HostClient, { step, facts, downloads }: ArtifactRequest): Promise<Finding[]> {
  if (downloads.length === 0) return [];
  const architecture = facts.architecture === "aarch64" ? "arm64" : "amd64";
  const getPath = ({ directory, binary = "" }: Download): string => `${directory}/${binary}`;
  const existingPaths = await host.inspector.listExistingPaths(downloads.map(getPath));
  const files = downloads
    .filter((download) => !existingPaths.includes(getPath(download)))
    .flatMap(({ url, checksumUrl, isMirrored }) =>
      [url, checksumUrl].map((template) => ({ url: template.replaceAll(ARCH, architecture), isMirrored })),
    );
  const results = await host.inspector.probeUrls(
    files.map(({ url, isMirrored }) => createDownloadProbe(url, isMirrored, step.secrets)),
  );
  const missingUrls = files.filter((_, index) => isNotFound(results[index]!)).map(({ url }) => stripCredentials(url));
  const unknownIndex = results.findIndex((result) => !isFound(result) && !isNotFound(result));
  const findings: Finding[] = [];
  if (missingUrls.length > 0)
    findings.push({
      severity: "error",
      check: "UpgradeDownloads",
      message: `these downloads of ${host.name} do not exist: ${formatList(missingUrls)}. Correct the version, or add them to your mirror.`,
    });
  if (unknownIndex >= 0)
    findings.push({
      severity: "unknown",
      message: `${host.name} could not check whether ${stripCredentials(files[unknownIndex]!.url)} exists: ${describeResult(results[unknownIndex]!)}`,
    });
  return findings;
}

async function checkImages(host: HostClient, { step, facts, images }: ArtifactRequest): Promise<Finding[]> {
  if (images.length === 0) return [];
  const { pullPolicy, hostProperties } = step.spec;
  const localImages = pullPolicy === "Always" ? [] : await host.inspector.listImages();
  const absentImages = images.filter(
    (image) => !localImages.includes(formatImageReference(parseImageReference(image))),
  );
  const createError = (message: string): Finding => ({ severity: "error", check: "UpgradeImages", message });
  if (absentImages.length === 0) return [];
  if (pullPolicy === "Never")
    return [
      createError(
        `imagePullPolicy is Never, and ${host.name} lacks ${formatList(absentImages)}. Import the images there.`,
      ),
    ];
  const directories = hostProperties.isRuntimeManaged
    ? [REGISTRIES_DIR]
    : facts.runtime.registriesDirectory?.split(":");
  if (!directories) {
    const message = `the images of ${host.name} were not checked: its runtime reads no hosts.toml files, so its mirrors are not known`;
    return [{ severity: "unknown", message }];
  }
  const results = await probeImages(host, {
    images: absentImages,
    directories,
    pendingFiles: Object.fromEntries(step.files.map(({ path, content }) => [path, content])),
    proxyOptions: getProxyOptions(step.secrets),
  });
  const unfound = absentImages
    .map((image, index) => ({ image, results: results[index]! }))
    .filter((entry) => !entry.results.some(isFound));
  const { missing, unknown } = Object.groupBy(unfound, (entry) =>
    entry.results.every(isNotFound) ? "missing" : "unknown",
  );
  const findings: Finding[] = [];
  if (missing) {
    const servers = new Set(missing.flatMap((entry) => entry.results.map(({ url }) => new URL(url).host)));
    const names = formatList(missing.map(({ image }) => image));
    findings.push(
      createError(
        `these images of ${host.name} do not exist on ${[...servers].join(", ")}: ${names}. Correct the version, or push them to your registry.`,
      ),
    );
  }
  if (unknown) {
    const causes = new Set(
      unknown.flatMap((entry) =>
        entry.results.map((result) => `${new URL(result.url).host}: ${describeResult(result)}`),
      ),
    );
    const names = formatList(unknown.map(({ image }) => image));
    findings.push({
      severity: "unknown",
      message: `${host.name} could not check whether ${names} can be pulled (${[...causes].join("; ")})`,
    });
  }
  return findings;
}

/** Hosts with the same key would send the same requests. Where nothing is pulled, each host has its own images. */
const getGroupKey = ({ step: { spec }, facts, downloads, images }: ArtifactRequest): string =>
  JSON.stringify([
    downloads.map(({ url }) => url),
    images,
    facts.architecture,
    facts.runtime.registriesDirectory,
    spec.pullPolicy === "Never" && spec.name,
  ]);

/** Checks from one host of each group, so that the cost does not grow with the number of workers. */
export async function checkArtifacts(requests: ArtifactRequest[], connectHost: ConnectHost): Promise<Finding[]> {
  const checkHost = async (request: ArtifactRequest): Promise<Finding[]> => {
    const { spec, secrets } = request.step;
    const reportFailure =
      (subject: string) =>
      (error: unknown): Finding[] => [
        {
          severity: "unknown",
          message: `the ${subject} of ${spec.name} could not be checked: ${getErrorMessage(error)}`,
        },
      ];
    try {
      using host = await connectHost({ name: spec.name, ssh: secrets.ssh });
      const findings = await Promise.all([
        checkDownloads(host, request).catch(reportFailure("downloads")),
        checkImages(host, request).catch(reportFailure("images")),
      ]);
      return findings.flat();
    } catch (error) {
      return reportFailure("downloads and images")(error);
    }
  };
  const representatives = [...Map.groupBy(requests, getGroupKey).values()].map(([first]) => first!);
  return (await mapInBatches(representatives, checkHost)).flat();
}
