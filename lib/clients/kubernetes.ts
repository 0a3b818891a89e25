// The Kubernetes API, on whichever server answers. A `HostError` always propagates.
import { formatEndpointUrl, type Endpoint } from "../config/endpoints.ts";
import type { Fields, KubernetesObject } from "../config/types/index.ts";
import type { HttpRequest, HttpsClient } from "../host/host-client.ts";
import { sleep } from "../util/clock.ts";
import { RetryableError, retryUntilTimeout } from "../util/retry.ts";
import { findFirstServer } from "./probe.ts";

export interface Metadata {
  name: string;
  namespace?: string;
  uid?: string;
  resourceVersion?: string;
  generation?: number;
  deletionTimestamp?: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  ownerReferences?: { kind: string; controller?: boolean }[];
}

/** The body of an error response. */
interface Status {
  message?: string;
  metadata?: { continue?: string };
  details?: { retryAfterSeconds?: number; causes?: { reason?: string; message: string }[] };
}

/** An API server that is starting rejects valid credentials until it has loaded its authenticators and RBAC. */
const AUTHORIZATION_TIMEOUT_MS = 20_000;
const MAX_RETRY_AFTER_SECONDS = 10;

function parseStatus(text: string): Status {
  try {
    return (JSON.parse(text) as Status | null) ?? {};
  } catch {
    // A proxy or a health endpoint answers in plain text.
    return {};
  }
}

export class ApiError extends Error {
  readonly status: number;
  readonly retryAfterSeconds?: number;
  /** In the response to an expired page token: the token that continues the list at a newer revision. */
  readonly continueToken?: string;

  constructor(status: number, responseText: string) {
    const { message = responseText, metadata, details } = parseStatus(responseText);
    const budgetCauses = (details?.causes ?? []).filter((cause) => cause.reason === "DisruptionBudget");
    super([message.trim() || `HTTP status ${status}`, ...budgetCauses.map((cause) => cause.message)].join(" "));
    this.status = status;
    this.retryAfterSeconds = details?.retryAfterSeconds;
    this.continueToken = metadata?.continue;
  }
}

export const hasStatus = (error: unknown, ...statuses: number[]): error is ApiError =>
  error instanceof ApiError && statuses.includes(error.status);

/** Returns a `catch` callback that rethrows all errors but these HTTP statuses. */
export const ignoreStatuses =
  (...statuses: number[]) =>
  (error: unknown): undefined => {
    if (!hasStatus(error, ...statuses)) throw error;
  };

function getResourceName(kind: string): string {
  const singular = kind.toLowerCase();
  if (singular === "endpoints") return singular;
  if (/(s|x|ch|sh)$/.test(singular)) return `${singular}es`;
  return `${singular.replace(/(?<=[^aeiou])y$/, "ie")}s`;
}

export function getObjectPath({ apiVersion, kind, metadata }: KubernetesObject): string {
  const root = apiVersion === "v1" ? "api" : "apis";
  const scope = metadata?.namespace ? `/namespaces/${metadata.namespace}` : "";
  return `/${root}/${apiVersion}${scope}/${getResourceName(kind)}/${encodeURIComponent(metadata?.name ?? "")}`;
}

/** An eviction, and a request that is proxied to a kubelet, give their own result with some of these statuses. */
function classifyStatus(status: number, path: string): "unavailable" | "unauthorized" | "final" {
  if (path.endsWith("/eviction")) return "final";
  if (status === 403) return "unauthorized";
  if (/^\/api\/v1\/(nodes\/[^/]+\/proxy\/|namespaces\/[^/]+\/pods\/[^/]+\/log\b)/.test(path)) return "final";
  if (status === 401) return "unauthorized";
  return status >= 500 || status === 429 ? "unavailable" : "final";
}

export class KubernetesClient {
  private readonly httpsClient: HttpsClient;
  private readonly endpoints: Endpoint[];
  private readonly retryTimeoutSeconds: number;
  private currentIndex = 0;

  /** `retryTimeoutSeconds` is how long a request is retried while no server answers it. */
  constructor(httpsClient: HttpsClient, endpoints: Endpoint[], retryTimeoutSeconds = 60) {
    this.httpsClient = httpsClient;
    this.endpoints = [...endpoints];
    this.retryTimeoutSeconds = retryTimeoutSeconds;
  }

  /** The server that last answered. */
  get endpoint(): Endpoint {
    return this.endpoints[this.currentIndex]!;
  }

  addEndpoints(endpoints: Endpoint[]): void {
    this.endpoints.push(...endpoints);
  }

  /** Selects a server that is ready, and returns whether there is one. */
  async findReadyServer(): Promise<boolean> {
    const endpoint = await findFirstServer(this.endpoints, async (candidate) => {
      const result = await this.httpsClient.send(candidate, { path: "/readyz", timeoutSeconds: 3 });
      return result.kind === "response" && result.status === 200;
    });
    if (endpoint) this.currentIndex = this.endpoints.indexOf(endpoint);
    return endpoint !== undefined;
  }

  /** Returns the response body. A failure that may be one server's is retried on the next server. */
  requestText(request: HttpRequest): Promise<string> {
    let authorizationDeadlineMs: number | undefined;
    return retryUntilTimeout(this.retryTimeoutSeconds, async () => {
      const index = this.currentIndex;
      const endpoint = this.endpoints[index]!;
      const selectNextServer = (reason: string): RetryableError => {
        this.currentIndex = (index + 1) % this.endpoints.length;
        const { method = "GET", path } = request;
        return new RetryableError(
          `${method} ${path} failed on the API server ${formatEndpointUrl(endpoint)}: ${reason}`,
        );
      };
      const result = await this.httpsClient.send(endpoint, request);
      if (result.kind !== "response") throw selectNextServer(result.reason);
      if (result.status < 300) return result.text;
      const error = new ApiError(result.status, result.text);
      const failureKind = classifyStatus(result.status, request.path);
      if (failureKind === "final") throw error;
      if (failureKind === "unauthorized") {
        authorizationDeadlineMs ??= Date.now() + AUTHORIZATION_TIMEOUT_MS;
        if (Date.now() >= authorizationDeadlineMs) throw error;
      }
      if (error.retryAfterSeconds) await sleep(Math.min(error.retryAfterSeconds, MAX_RETRY_AFTER_SECONDS) * 1000);
      throw selectNextServer(error.message);
    });
  }

  async send<T = unknown>(method: string, path: string, body?: unknown, headers?: Record<string, string>): Promise<T> {
    return JSON.parse(await this.requestText({ method, path, body, headers })) as T;
  }

  /** Returns undefined if the object does not exist. */
  get<T>(path: string): Promise<T | undefined> {
    return this.send<T>("GET", path).catch(ignoreStatuses(404));
  }

  async list<T>(path: string): Promise<T[]> {
    return (await this.send<{ items: T[] }>("GET", path)).items;
  }

  async delete(path: string, options?: Fields): Promise<void> {
    await this.send("DELETE", path, options).catch(ignoreStatuses(404));
  }

  async merge(path: string, patch: Fields): Promise<void> {
    await this.send("PATCH", path, patch, { "content-type": "application/merge-patch+json" });
  }

  async apply(object: KubernetesObject): Promise<void> {
    const headers = { "content-type": "application/apply-patch+yaml" };
    await this.send("PATCH", `${getObjectPath(object)}?fieldManager=pulumi-kubeadm&force=true`, object, headers);
  }
}
