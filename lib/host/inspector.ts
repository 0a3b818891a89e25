// The read-only operations of upgrade checks and support bundles. No step uses them.
import { splitLines, type RawFacts } from "./raw-facts.ts";
import type { ScriptRunner } from "./script-runner.ts";

export interface UrlProbe {
  /** curl's long options, with `url` among them. An array repeats an option, and `true` sets one that takes no value. */
  options: Record<string, string | string[] | boolean | undefined>;
  /** The CA bundle in PEM that replaces the host's. */
  ca?: string;
}

/** `status` is that of the last response after redirects. It is absent if there was none, and `error` has the cause. */
export interface ProbeResult {
  status?: number;
  /** The `WWW-Authenticate` header. */
  challenge?: string;
  /** The first 64 KiB. */
  body: string;
  error: string;
}

const renderCurlOptions = (options: UrlProbe["options"]): string =>
  Object.entries(options)
    .flatMap(([name, values]) =>
      [values ?? false]
        .flat()
        .map((value) => (value === true ? `${name}\n` : value ? `${name} = ${JSON.stringify(value)}\n` : "")),
    )
    .join("");

function parseProbeResult(facts: RawFacts, index: number): ProbeResult {
  const lastResponse = (facts[`headers:${index}`] ?? "").split(/^(?=HTTP\/)/m).at(-1)!;
  const status = /^HTTP\/\S+ (\d+)/.exec(lastResponse)?.[1];
  return {
    status: status ? Number(status) : undefined,
    challenge: /^www-authenticate: *(.*)/im.exec(lastResponse)?.[1],
    body: facts[`body:${index}`] ?? "",
    error: splitLines(facts[`error:${index}`])[0] ?? "",
  };
}

export class HostInspector {
  private readonly scripts: ScriptRunner;

  constructor(scripts: ScriptRunner) {
    this.scripts = scripts;
  }

  /** Sends the requests from the host, concurrently. */
  async probeUrls(probes: UrlProbe[]): Promise<ProbeResult[]> {
    if (probes.length === 0) return [];
    // Without this option a proxy's "200 Connection established" would count as the server's response.
    const args = probes.flatMap(({ options, ca = "" }) => [
      renderCurlOptions({ ...options, "suppress-connect-headers": true }),
      ca,
    ]);
    const facts = await this.scripts.readFacts("inspect", ["probe_urls", ...args]);
    return probes.map((_, index) => parseProbeResult(facts, index));
  }

  async listExistingPaths(paths: string[]): Promise<string[]> {
    return splitLines(await this.scripts.call("inspect", ["list_existing_paths", ...paths]));
  }

  /** The tags and digests of the runtime's images. */
  async listImages(): Promise<string[]> {
    type Image = { repoTags?: string[]; repoDigests?: string[] };
    const { images = [] } = JSON.parse(await this.scripts.call("inspect", ["list_images"])) as { images?: Image[] };
    return images.flatMap(({ repoTags = [], repoDigests = [] }) => [...repoTags, ...repoDigests]);
  }

  /** The newest lines of an audit log that record a request to a deprecated API. */
  async listDeprecatedApiEvents(logPath: string): Promise<string[]> {
    return splitLines(await this.scripts.call("inspect", ["list_deprecated_api_events", logPath]));
  }

  /** Reports by relative path, with the logs of the kube-system pods whose names start with `podPrefixes`. Not redacted. */
  async collectDiagnostics(podPrefixes: string[]): Promise<Record<string, string>> {
    const facts = await this.scripts.readFacts("inspect", ["collect_diagnostics", ...podPrefixes], {
      timeoutSeconds: 300,
    });
    return facts as Record<string, string>;
  }
}
