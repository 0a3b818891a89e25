// An HTTP CONNECT proxy on loopback that requires a random password. Clusters' endpoints go through SSH. Every other
// destination goes where it would without this proxy, since HTTPS_PROXY applies to all of a command's traffic.
import { randomBytes, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer as createHttpServer, request as sendHttpRequest, type IncomingMessage } from "node:http";
import { request as sendHttpsRequest } from "node:https";
import { connect, createServer, type AddressInfo, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Duplex } from "node:stream";
import { text } from "node:stream/consumers";
import { urlToHttpOptions } from "node:url";
import type { Endpoint } from "../config/endpoints.ts";
import { ROUTE_ACCEPTED, type ApiRoute } from "../host/api-route.ts";
import { getErrorMessage } from "../util/errors.ts";
import { formatHostPort, parseEndpoint } from "../util/network.ts";
import { ApiTunnel } from "./proxy-tunnel.ts";

const PROXY_USER = "pulumi-kubeadm";

export interface ProxyServerOptions {
  /** The proxy that the user's own HTTPS_PROXY names. */
  upstreamProxy?: URL;
  onRoute(route: ApiRoute): void;
  /** Called when a cluster's endpoint cannot be reached. */
  onFailure(message: string): void;
}

const encodeBasicCredentials = (credentials: string): string => `Basic ${Buffer.from(credentials).toString("base64")}`;

async function connectDirectly(endpoint: Endpoint): Promise<Duplex> {
  const socket = connect({ ...endpoint, noDelay: true });
  await once(socket, "connect");
  return socket;
}

async function connectThroughProxy(proxy: URL, { host, port }: Endpoint): Promise<Duplex> {
  const { auth, ...address } = urlToHttpOptions(proxy);
  const path = formatHostPort(host, port);
  const headers = auth ? { "proxy-authorization": encodeBasicCredentials(auth) } : {};
  const sendRequest = proxy.protocol === "https:" ? sendHttpsRequest : sendHttpRequest;
  const request = sendRequest({ ...address, method: "CONNECT", path, agent: false, headers });
  // Set afterwards, so that TLS verifies the proxy's name and not the destination's.
  request.setHeader("host", path).end();
  const [response, socket, head] = (await once(request, "connect")) as [IncomingMessage, Socket, Buffer];
  if (response.statusCode !== 200) {
    socket.destroy();
    throw new Error(`the proxy ${proxy.host} answered with status ${response.statusCode}`);
  }
  socket.unshift(head);
  return socket;
}

export class ProxyServer implements Disposable {
  readonly #options: ProxyServerOptions;
  readonly #credentials = `${PROXY_USER}:${randomBytes(24).toString("hex")}`;
  /** Only this user can enter it. */
  readonly #directory = mkdtempSync(join(tmpdir(), "pk-proxy-"));
  readonly #sockets = new Set<Duplex>();
  /** The newest route comes first. */
  readonly #tunnels: ApiTunnel[] = [];
  readonly #proxyListener = createHttpServer((_, response) => response.writeHead(405, { allow: "CONNECT" }).end());
  readonly #routeListener = createServer({ allowHalfOpen: true }, (socket) => void this.#receiveRoute(socket));

  constructor(options: ProxyServerOptions) {
    this.#options = options;
    this.#proxyListener.on("connect", (request, client, head) => void this.#handleConnect(request, client, head));
    for (const listener of [this.#proxyListener, this.#routeListener])
      listener.on("connection", (socket: Socket) => this.#trackSocket(socket));
  }

  /** The value for HTTPS_PROXY. It has the password. */
  get url(): string {
    return `http://${this.#credentials}@127.0.0.1:${(this.#proxyListener.address() as AddressInfo).port}`;
  }

  get socketPath(): string {
    return join(process.platform === "win32" ? "\\\\?\\pipe" : "", this.#directory, "socket");
  }

  async listen(): Promise<void> {
    await once(this.#proxyListener.listen(0, "127.0.0.1"), "listening");
    await once(this.#routeListener.listen(this.socketPath), "listening");
  }

  addRoute(route: ApiRoute): void {
    this.#options.onRoute(route);
    this.#tunnels.unshift(new ApiTunnel(route));
  }

  [Symbol.dispose](): void {
    this.#proxyListener.close();
    this.#routeListener.close();
    for (const socket of this.#sockets) socket.destroy();
    for (const tunnel of this.#tunnels) tunnel[Symbol.dispose]();
    rmSync(this.#directory, { recursive: true, force: true });
  }

  #trackSocket(socket: Duplex): void {
    this.#sockets.add(socket);
    socket.on("error", () => socket.destroy()).on("close", () => this.#sockets.delete(socket));
  }

  async #receiveRoute(socket: Socket): Promise<void> {
    try {
      this.addRoute(JSON.parse(await text(socket.iterator({ destroyOnReturn: false }))) as ApiRoute);
      socket.end(ROUTE_ACCEPTED);
    } catch {
      // The sender reports the rejection. A parser's message could quote a credential.
      socket.destroy();
    }
  }

  #isAuthorized({ headers }: IncomingMessage): boolean {
    const actual = Buffer.from(headers["proxy-authorization"] ?? "");
    const expected = Buffer.from(encodeBasicCredentials(this.#credentials));
    return actual.length === expected.length && timingSafeEqual(actual, expected);
  }

  async #openDestination(endpoint: Endpoint): Promise<Duplex> {
    const { upstreamProxy } = this.#options;
    const tunnel = this.#tunnels.find((candidate) => candidate.hasEndpoint(endpoint));
    if (!tunnel) return upstreamProxy ? connectThroughProxy(upstreamProxy, endpoint) : connectDirectly(endpoint);
    return tunnel.open(endpoint).catch((error: Error) => {
      this.#options.onFailure(`cannot reach ${formatHostPort(endpoint.host, endpoint.port)}: ${error.message}`);
      throw error;
    });
  }

  async #handleConnect(request: IncomingMessage, client: Duplex, head: Buffer): Promise<void> {
    const reject = (...lines: string[]): void =>
      void client.end(`HTTP/1.1 ${lines.join("\r\n")}\r\nContent-Length: 0\r\n\r\n`, () => client.destroy());
    if (!this.#isAuthorized(request))
      return reject("407 Proxy Authentication Required", `Proxy-Authenticate: Basic realm="${PROXY_USER}"`);
    let destination: Duplex;
    try {
      destination = await this.#openDestination(parseEndpoint(request.url!, 443));
    } catch (error) {
      // Go's clients show the reason phrase as their error.
      return reject(`502 ${getErrorMessage(error).replace(/[^ -~]+/g, " ")}`);
    }
    this.#trackSocket(destination);
    if (client.destroyed) return void destination.destroy();
    client.on("close", () => destination.destroy());
    destination.on("close", () => client.end());
    client.write("HTTP/1.1 200 Connection Established\r\n\r\n");
    client.unshift(head);
    client.pipe(destination).pipe(client);
  }
}
