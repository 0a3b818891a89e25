// The arguments of the script functions that download binaries and install files.
import type { Download } from "../config/artifacts.ts";
import type { HostFile } from "../config/node.ts";

export interface DownloadAccess {
  mirror?: { username?: string; password?: string; ca?: string };
  proxy?: { url: string; except: string };
}

/** The scripts take a boolean as an empty or non-empty string. */
export const toShellBoolean = (value: boolean | undefined): string => (value ? "yes" : "");

const renderCurlConfig = (options: Record<string, string | undefined>): string =>
  Object.entries(options)
    .map(([name, value]) => (value === undefined ? "" : `${name} = ${JSON.stringify(value)}\n`))
    .join("");

export function listDownloadArgs(downloads: Download[], { mirror = {}, proxy }: DownloadAccess): string[] {
  const user = mirror.username && `${mirror.username}:${mirror.password ?? ""}`;
  return [
    renderCurlConfig({ proxy: proxy?.url, noproxy: proxy?.except }),
    renderCurlConfig({ user }),
    mirror.ca ?? "",
    ...downloads.flatMap(({ url, checksumUrl, directory, binary = "", isMirrored }) => [
      url,
      checksumUrl,
      directory,
      binary,
      toShellBoolean(isMirrored),
    ]),
  ];
}

export const listFileArgs = (files: HostFile[]): string[] =>
  files.flatMap(({ mode, path, content }) => [mode, path, content]);
