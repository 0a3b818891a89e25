// HTTPS with a client certificate, tunnelled through a host's SSH connection.
import { X509Certificate } from "node:crypto";
import { Agent, request, type ClientRequest } from "node:http";
import { isIP } from "node:net";
import type { Duplex } from "node:stream";
import { text } from "node:stream/consumers";
import { checkServerIdentity, connect, createSecureContext, type SecureContext, type TLSSocket } from "node:tls";
import type { Endpoint } from "../config/endpoints.ts";
import { getErrorMessage } from "../util/errors.ts";
import { withTimeout } from "../util/retry.ts";
import { ConnectError, HostError } from "./errors.ts";
import type { HttpRequest, HttpResult, HttpsClient, TlsCredentials } from "./host-client.ts";
import type { SshConnection } from "./ssh-connection.ts";

/** The error codes of a connection that ended before the response was complete. */
const CLOSED_CODE = /^(ECONNRESET|ECONNABORTED|ECANCELED|EPIPE|ERR_SOCKET_CLOSED|ERR_STREAM_)/;
const TLS_CODE = /^(ERR_SSL_|ERR_TLS_|EPROTO$)/;

class TunnelAgent extends Agent {
  private readonly connection: SshConnection;
  private readonly secureContext: SecureContext;

  constructor(connection: SshConnection, credentials: TlsCredentials) {
    super({ keepAlive: true, maxSockets: 4 });
    this.connection = connection;
    // The user's own CA may be an intermediate, which is trusted without its root.
    this.secureContext = createSecureContext({ ...credentials, allowPartialTrustChain: true });
  }

  override createConnection(
    options: { host?: string | null; port?: string | number | null },
    callback?: (error: Error | null, stream: Duplex) => void,
  ): undefined {
    const host = options.host!;
    this.connection.openTunnel(host, Number(options.port)).then(
      (channel) => {
        const socket = connect({
          socket: channel,
          secureContext: this.secureContext,
          servername: isIP(host) ? undefined : host,
          // Node's own check misreads IPv6 addresses in some releases, so OpenSSL checks addresses.
          checkServerIdentity: (_, cert) =>
            isIP(host) && new X509Certificate(cert.raw).checkIP(host) ? undefined : checkServerIdentity(host, cert),
        });
        // An idle connection that the server has closed would otherwise stay in the pool, and a request on it would hang.
        channel.once("end", () => setTimeout(() => socket.destroy(), 100));
        callback?.(null, socket);
      },
      (error: Error) => callback?.(error, undefined as never),
    );
  }

  // An SSH channel has no TCP keep-alive option to set.
  override keepSocketAlive(): boolean {
    return true;
  }
}

const readResponse = (outgoing: ClientRequest): Promise<HttpResult> =>
  new Promise((resolve, reject) => {
    outgoing.on("error", reject).on("response", (response) => {
      text(response).then((body) => resolve({ kind: "response", status: response.statusCode!, text: body }), reject);
    });
  });

export class TunnelHttpsClient implements HttpsClient {
  private readonly connection: SshConnection;
  private readonly agent: TunnelAgent;
  private readonly verifyLock: () => void;

  /** `verifyLock` runs before each request, and throws if the host's lock was lost. */
  constructor(connection: SshConnection, credentials: TlsCredentials, verifyLock: () => void) {
    this.connection = connection;
    this.agent = new TunnelAgent(connection, credentials);
    this.verifyLock = verifyLock;
  }

  /** The time that a relay takes to start is not the server's, so the timeout counts again from then. */
  private async waitForResponse(
    response: Promise<HttpResult>,
    timeoutMs: number,
    timeoutError: Error,
  ): Promise<HttpResult> {
    try {
      return await withTimeout(timeoutMs, response, () => timeoutError);
    } catch (error) {
      if (error !== timeoutError) throw error;
      const remainingMs = (await this.connection.waitForRelayStarts()) + timeoutMs - Date.now();
      return withTimeout(Math.max(0, remainingMs), response, () => timeoutError);
    }
  }

  async send({ host, port }: Endpoint, httpRequest: HttpRequest): Promise<HttpResult> {
    this.verifyLock();
    const { method = "GET", path, body, timeoutSeconds = 15 } = httpRequest;
    const headers = { "content-type": "application/json", ...httpRequest.headers };
    const outgoing = request({ agent: this.agent, host, port, method, path, headers });
    const response = readResponse(outgoing);
    const payload = body === undefined ? "" : JSON.stringify(body);
    outgoing.setHeader("content-length", Buffer.byteLength(payload)).end(payload);
    const timeoutError = new Error(`no answer in ${timeoutSeconds} s`);
    try {
      return await this.waitForResponse(response, timeoutSeconds * 1000, timeoutError);
    } catch (error) {
      const isCertificateRejected = Boolean((outgoing.socket as TLSSocket | null)?.authorizationError);
      outgoing.destroy();
      if (error instanceof HostError) throw error;
      const reason = getErrorMessage(error).trim();
      const { code = "" } = error as NodeJS.ErrnoException;
      if (error instanceof ConnectError) return { kind: "no-answer", reason };
      if (isCertificateRejected || TLS_CODE.test(code)) return { kind: "tls-error", reason };
      // A lost SSH connection also appears as a timeout or a reset.
      await this.connection.verifyConnected();
      if (error === timeoutError || CLOSED_CODE.test(code)) return { kind: "no-answer", reason };
      throw new HostError(this.connection, `the request to ${host} port ${port} failed: ${reason}`, "command", {
        cause: error,
      });
    }
  }
}
