// The versions that a cluster can move to next, and what a stored node would download for one.
import gt from "semver/functions/gt.js";
import valid from "semver/functions/valid.js";
import type { Download } from "../config/artifacts.ts";
import { getMinorVersion, getRelease } from "../config/versions.ts";
import type { HostClient } from "../host/host-client.ts";
import type { PrepareStep } from "../state/steps.ts";
import { createDownloadProbe, describeResult, type ArtifactRequest } from "./check-artifacts.ts";

export interface Candidate {
  /** For a minor whose newest release is not known, its first release, which stands for the minor. */
  version: string;
  /** Why the newest release of the minor is not known. */
  lookupError?: string;
}

/** Reads `stable-1.N.txt` for the current and the next minor, from the site or mirror that the host downloads from. */
export async function findCandidates(
  host: HostClient,
  step: PrepareStep,
  currentVersion: string,
): Promise<Candidate[]> {
  const kubelet = step.spec.downloads.find(({ binary }) => binary === "kubelet")!;
  const baseUrl = kubelet.url.replace(/\/v[^/]+\/bin\/linux\/.*$/, "");
  const minors = [0, 1].map((offset) => `1.${getMinorVersion(currentVersion) + offset}`);
  const results = await host.inspector.probeUrls(
    minors.map((minor) => createDownloadProbe(`${baseUrl}/stable-${minor}.txt`, kubelet.isMirrored, step.secrets)),
  );
  return minors.flatMap((minor, index): Candidate[] => {
    const result = results[index]!;
    const version = result.status === 200 ? valid(result.body.trim()) : undefined;
    if (version?.startsWith(`${minor}.`)) return gt(version, currentVersion) ? [{ version }] : [];
    const cause = result.status === 200 ? "it names no release of that minor" : describeResult(result);
    return [{ version: `${minor}.0`, lookupError: `stable-${minor}.txt: ${cause}` }];
  });
}

/** Returns `image` as it would be at `toVersion`. A tag that differs from the default at `fromVersion` is the user's. */
export function retargetImage(image: string, fromVersion: string, toVersion: string): string {
  const [from, to] = [getRelease(fromVersion), getRelease(toVersion)];
  const [, name = "", tag] = /([^/:]+):([^/:@]+)$/.exec(image) ?? [];
  const tagsByName: Record<string, string[]> = {
    etcd: [from.etcd, to.etcd],
    coredns: [from.coredns, to.coredns],
    pause: [from.pause, to.pause],
  };
  const [fromTag, toTag] =
    tagsByName[name] ?? [fromVersion, toVersion].map((version) => `v${version.replace("+", "_")}`);
  return tag === fromTag ? `${image.slice(0, -tag!.length)}${toTag}` : image;
}

function retargetDownload(download: Download, fromVersion: string, toVersion: string): Download[] {
  const name = /\/(kubelet|kubectl|crictl)-[^/]+$/.exec(download.directory)?.[1];
  const [from = "", to = ""] = [fromVersion, toVersion].map((version) =>
    name === "crictl" ? `1.${getMinorVersion(version)}.0` : version,
  );
  if (!name || from === to) return [];
  const replaceVersion = (url: string): string =>
    url.replaceAll(`/v${from}/`, `/v${to}/`).replace(`crictl-v${from}`, `crictl-v${to}`);
  const { url, checksumUrl, directory } = download;
  return [
    {
      ...download,
      url: replaceVersion(url),
      checksumUrl: replaceVersion(checksumUrl),
      directory: directory.replace(from, to),
    },
  ];
}

/** The downloads and images that change if the node of `step` moves from `fromVersion` to `toVersion`. */
export function listChangedArtifacts(
  { spec, runOptions: { sandboxImage } }: PrepareStep,
  fromVersion: string,
  toVersion: string,
): Pick<ArtifactRequest, "downloads" | "images"> {
  const images = [...spec.images, ...(sandboxImage && spec.hostProperties.isRuntimeManaged ? [sandboxImage] : [])];
  return {
    downloads: spec.downloads.flatMap((download) => retargetDownload(download, fromVersion, toVersion)),
    images: images
      .map((image) => retargetImage(image, fromVersion, toVersion))
      .filter((image) => !images.includes(image)),
  };
}
