// Opens connections to one cluster's API through its control planes.
import type { Duplex } from "node:stream";
import type { Endpoint } from "../config/endpoints.ts";
import type { ApiRoute } from "../host/api-route.ts";
import { ConnectError } from "../host/errors.ts";
import { SshConnection } from "../host/ssh-connection.ts";
import { trustPinnedKey } from "../host/ssh-dial.ts";
import { getErrorMessage } from "../util/errors.ts";
import { normalizeHost } from "../util/network.ts";
import { withTimeout } from "../util/retry.ts";

type ControlPlane = ApiRoute["controlPlanes"][number];

/** The client retries, and the next control plane is a better choice than the same one. */
const DIAL_ATTEMPT_LIMIT = 1;
const OPEN_TIMEOUT_SECONDS = 30;

const isSameEndpoint = (a: Endpoint, b: Endpoint): boolean =>
  a.port === b.port && normalizeHost(a.host) === normalizeHost(b.host);

export class ApiTunnel implements Disposable {
  readonly #route: ApiRoute;
  /** The one that last worked comes first. */
  #controlPlanes: ControlPlane[];
  readonly #connections = new Map<ControlPlane, Promise<SshConnection>>();

  constructor(route: ApiRoute) {
    this.#route = route;
    this.#controlPlanes = route.controlPlanes;
  }

  [Symbol.dispose](): void {
    for (const controlPlane of this.#controlPlanes) this.#disconnect(controlPlane);
  }

  hasEndpoint(endpoint: Endpoint): boolean {
    return isSameEndpoint(this.#route.endpoint, endpoint) || this.#isApiServer(endpoint);
  }

  /** An endpoint that the control planes share may be unreachable from them, so it leads to any of their API servers. */
  async open(endpoint: Endpoint): Promise<Duplex> {
    const isApiServer = this.#isApiServer(endpoint);
    const failures: string[] = [];
    for (const controlPlane of this.#controlPlanes) {
      try {
        const stream = await this.#openThrough(controlPlane, isApiServer ? endpoint : controlPlane.endpoint);
        this.#controlPlanes = [controlPlane, ...this.#controlPlanes.filter((other) => other !== controlPlane)];
        return stream;
      } catch (error) {
        const prefix = error instanceof ConnectError ? `${controlPlane.name}: the API server does not answer: ` : "";
        failures.push(prefix + getErrorMessage(error));
      }
    }
    throw new Error(failures.join("; ") || "no control plane has been reached yet");
  }

  #isApiServer(endpoint: Endpoint): boolean {
    return this.#controlPlanes.some((controlPlane) => isSameEndpoint(controlPlane.endpoint, endpoint));
  }

  #disconnect(controlPlane: ControlPlane): void {
    this.#connections.get(controlPlane)?.then(
      (connection) => connection[Symbol.dispose](),
      () => undefined,
    );
    this.#connections.delete(controlPlane);
  }

  async #openThrough(controlPlane: ControlPlane, destination: Endpoint): Promise<Duplex> {
    const isReused = this.#connections.has(controlPlane);
    const connecting = this.#connections.getOrInsertComputed(controlPlane, () =>
      SshConnection.connect(controlPlane, trustPinnedKey, DIAL_ATTEMPT_LIMIT),
    );
    let isConnected = false;
    try {
      const connection = await connecting;
      isConnected = true;
      const opening = connection.openTunnel(destination.host, destination.port);
      return await withTimeout(OPEN_TIMEOUT_SECONDS * 1000, opening, () => {
        opening.then((stream) => stream.destroy()).catch(() => undefined);
        return new ConnectError(`timed out after ${OPEN_TIMEOUT_SECONDS} s`);
      });
    } catch (error) {
      if (error instanceof ConnectError) throw error;
      if (this.#connections.get(controlPlane) === connecting) this.#disconnect(controlPlane);
      // An idle connection may have been lost, as in a reboot.
      if (isReused && isConnected) return this.#openThrough(controlPlane, destination);
      throw error;
    }
  }
}
