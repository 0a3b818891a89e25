// Opens an SSH connection with ssh2, and classifies why that failed.
import { connect } from "node:net";
import type { Duplex } from "node:stream";
import ssh2, { type Client, type ServerHostKeyAlgorithm } from "ssh2";
import { getErrorMessage } from "../util/errors.ts";
import { withTimeout } from "../util/retry.ts";
import {
  createBastionLostError,
  createHostKeyError,
  createNotForwardedError,
  dialBastion,
  NO_ANSWER_REASON,
  THROTTLING_MESSAGE,
} from "./dial-errors.ts";
import { DroppedConnectionError, HostError, type HostErrorKind } from "./errors.ts";
import { getKeyData, getKeyType, type HostKeyPolicy, type KnownKeys } from "./known-hosts.ts";
import { createPrivateKeyError, readPrivateKey } from "./private-key.ts";
import type { SshConfig, SshTarget } from "./ssh-config.ts";
import { DEFAULT_DIAL_TIMEOUT_SECONDS, KEEPALIVE_COUNT, KEEPALIVE_INTERVAL_SECONDS } from "./ssh-transport.ts";

export interface DialResult {
  client: Client;
  /** The configuration, with the keys that the host and its bastion presented. */
  ssh: SshConfig;
}

/** OpenSSH's agent on Windows listens on a named pipe, and sets no variable. */
const WINDOWS_AGENT_PIPE = "\\\\.\\pipe\\openssh-ssh-agent";

const findDefaultAgent = (): string | undefined =>
  process.env.SSH_AUTH_SOCK ?? (process.platform === "win32" ? WINDOWS_AGENT_PIPE : undefined);

const HOST_KEY_ALGORITHMS: ServerHostKeyAlgorithm[] = [
  "ssh-ed25519",
  "ecdsa-sha2-nistp256",
  "ecdsa-sha2-nistp384",
  "ecdsa-sha2-nistp521",
  "rsa-sha2-512",
  "rsa-sha2-256",
];

/** The socket errors that say something about the host. All others arise on this machine. */
const NO_ANSWER_CODES = new Set<unknown>(["ECONNREFUSED", "EHOSTUNREACH", "EHOSTDOWN", "ETIMEDOUT"]);

/** SSH_OPEN_CONNECT_FAILED of RFC 4254. Any other reason means that sshd did not try to connect. */
const CONNECT_FAILED_REASON = 2;

/** The algorithms of trusted keys come first, so that the host presents a trusted key if it has one. */
function sortHostKeyAlgorithms(trustedKeys: string[]): ServerHostKeyAlgorithm[] {
  const isTrusted = (algorithm: string): boolean =>
    trustedKeys.some((key) => getKeyType(key) === algorithm.replace(/^rsa.*/, "ssh-rsa"));
  return HOST_KEY_ALGORITHMS.toSorted((a, b) => Number(isTrusted(b)) - Number(isTrusted(a)));
}

export const openForwardedChannel = (client: Client, host: string, port: number): Promise<Duplex> =>
  new Promise((resolve, reject) =>
    client.forwardOut("127.0.0.1", 0, host, port, (error, stream) => (error ? reject(error) : resolve(stream))),
  );

/**
 * Whether `openForwardedChannel` failed because the destination did not answer. sshd gives the same reason code for a failed
 * name lookup or an SELinux denial, so its description counts too, if it sends one.
 */
export function isConnectFailure(error: unknown): boolean {
  const { reason, message } = error as Error & { reason?: unknown };
  return reason === CONNECT_FAILED_REASON && (NO_ANSWER_REASON.test(message) || message.endsWith("failure: "));
}

/**
 * Whether sshd replies within `timeoutMs`. The request cancels a remote forwarding that does not exist, so it has no effect,
 * and a rejection is as good a reply as any.
 */
export function isServerResponding(client: Client, timeoutMs: number): Promise<boolean> {
  return new Promise((resolve) => {
    const finish = (isResponding: boolean): void => {
      clearTimeout(timer);
      client.off("close", fail);
      resolve(isResponding);
    };
    const fail = (): void => finish(false);
    const timer = setTimeout(fail, timeoutMs);
    // When the connection closes, ssh2 emits "close" before it calls the pending callbacks.
    client.on("close", fail);
    try {
      client.unforwardIn("127.0.0.1", 0, () => finish(true));
    } catch {
      // ssh2 throws if the connection is already closed.
      fail();
    }
  });
}

export function classifySocketError(error: NodeJS.ErrnoException): HostErrorKind {
  // A name with several addresses yields one error for each.
  const errors = error instanceof AggregateError ? (error.errors as NodeJS.ErrnoException[]) : [error];
  if (errors.some(({ code }) => NO_ANSWER_CODES.has(code))) return "no-answer";
  return error.code === "ECONNRESET" ? "connection-lost" : "client";
}

function connectDirectly(target: SshTarget, port: number, timeoutMs: number): Promise<Duplex> {
  return new Promise((resolve, reject) => {
    let hasAttemptedConnection = false;
    const socket = connect({ host: target.ssh.host, port, noDelay: true });
    const fail = (kind: HostErrorKind, cause: NodeJS.ErrnoException): void => {
      clearTimeout(timer);
      socket.destroy();
      const summary = kind === "client" ? "this machine cannot connect to SSH" : "SSH does not answer";
      reject(new HostError(target, `${summary} on port ${port}: ${cause.message || cause.code}`, kind, { cause }));
    };
    const timer = setTimeout(
      () =>
        hasAttemptedConnection
          ? fail("no-answer", new Error("timed out"))
          : fail("client", new Error("the name lookup timed out")),
      timeoutMs,
    );
    socket.on("connectionAttempt", () => (hasAttemptedConnection = true));
    socket.on("error", (error) => fail(classifySocketError(error), error));
    socket.on("connect", () => {
      clearTimeout(timer);
      resolve(socket);
    });
  });
}

async function connectThroughBastion(
  target: SshTarget,
  bastion: Client,
  port: number,
  timeoutMs: number,
): Promise<Duplex> {
  const timeoutError = new Error("timed out");
  try {
    return await withTimeout(timeoutMs, openForwardedChannel(bastion, target.ssh.host, port), () => timeoutError);
  } catch (error) {
    const cause = getErrorMessage(error);
    // A bastion waits minutes for a host that drops packets, so a timeout is the host's if the bastion still responds.
    if (isConnectFailure(error) || (error === timeoutError && (await isServerResponding(bastion, timeoutMs))))
      throw new HostError(target, `SSH does not answer on port ${port}: ${cause}`, "no-answer");
    throw createNotForwardedError(target, target.ssh.proxy!.host, port, cause);
  }
}

/** Runs the key exchange and authenticates. Returns the key that the host presented. */
function authenticate(
  client: Client,
  socket: Duplex,
  target: SshTarget,
  knownKeys: KnownKeys,
  timeoutMs: number,
): Promise<string> {
  const { user = "root", privateKeyPassword, password, agentSocketPath } = target.ssh;
  const privateKey = readPrivateKey(target);
  const agent = agentSocketPath ?? (privateKey || password ? undefined : findDefaultAgent());
  const { promise, resolve, reject } = Promise.withResolvers<string>();
  const fail = (kind: HostErrorKind, detail: string): void => reject(new HostError(target, detail, kind));
  let hostKey = "";
  let isKeyRejected = false;
  let isAuthenticating = false;
  let agentError: Error | undefined;
  /** The first bytes from the server. */
  let greeting = "";

  const failAfterDisconnect = (cause: string): void => {
    if (!greeting.includes("SSH-"))
      return reject(new DroppedConnectionError(target, THROTTLING_MESSAGE.test(greeting)));
    if (!isAuthenticating) return fail("connection-lost", `the SSH handshake failed: ${cause}`);
    const advice = agent
      ? "If the agent holds more keys than sshd's MaxAuthTries, set ssh.privateKey or use an agent with fewer keys"
      : "Check ssh.user and its key or password, and sshd's MaxAuthTries";
    fail("authentication", `sshd disconnected while authenticating "${user}": ${cause}. ${advice}`);
  };
  client.on("ready", () => resolve(hostKey));
  client.on("handshake", () => (isAuthenticating = true));
  client.on("close", () => failAfterDisconnect("the connection was closed"));
  client.on("keyboard-interactive", (_name, _instructions, _language, prompts, respond) =>
    respond(prompts.map(() => password ?? "")),
  );
  client.on("error", (error) => {
    if (isKeyRejected) reject(createHostKeyError(target, hostKey));
    // ssh2 continues with the next authentication method.
    else if (error.level === "agent") agentError = error;
    else if (error.level === "client-timeout" || (error.level === "client-socket" && isAuthenticating))
      fail("connection-lost", `the SSH handshake failed: ${error.message}`);
    else if (error.level !== "client-authentication") failAfterDisconnect(error.message);
    else if (agentError && !privateKey && password === undefined)
      fail("client", `the SSH agent at ${agent} is not usable: ${agentError.message}`);
    else
      fail("authentication", `SSH refused the credentials of "${user}". Check ssh.user and its key, password or agent`);
  });
  try {
    client.connect({
      sock: socket,
      username: user,
      privateKey,
      passphrase: privateKeyPassword,
      password,
      tryKeyboard: password !== undefined,
      agent,
      readyTimeout: timeoutMs,
      keepaliveInterval: KEEPALIVE_INTERVAL_SECONDS * 1000,
      keepaliveCountMax: KEEPALIVE_COUNT,
      algorithms: { serverHostKey: sortHostKeyAlgorithms(knownKeys.trusted) },
      hostVerifier: (key: Buffer) => {
        const keyData = key.toString("base64");
        const isListed = (keys: string[]): boolean => keys.some((listedKey) => getKeyData(listedKey) === keyData);
        hostKey = `${getKeyType(keyData)} ${keyData}`;
        isKeyRejected = isListed(knownKeys.revoked) || (knownKeys.trusted.length > 0 && !isListed(knownKeys.trusted));
        return !isKeyRejected;
      },
    });
    const recordGreeting = (chunk: Buffer): void => {
      greeting += chunk.toString("latin1");
      if (greeting.includes("SSH-")) socket.off("data", recordGreeting);
    };
    socket.prependListener("data", recordGreeting);
  } catch (error) {
    reject(createPrivateKeyError(target, getErrorMessage(error)));
  }
  return promise;
}

export async function dialBuiltin(target: SshTarget, policy: HostKeyPolicy): Promise<DialResult> {
  const { port = 22, perDialTimeout = DEFAULT_DIAL_TIMEOUT_SECONDS, proxy } = target.ssh;
  const timeoutMs = perDialTimeout * 1000;
  const knownKeys = policy(target.ssh);
  const bastion = proxy && (await dialBastion(target, (name) => dialBuiltin({ name, ssh: proxy }, policy)));
  const client = new ssh2.Client();
  let socket: Duplex | undefined;
  try {
    socket = await (bastion
      ? connectThroughBastion(target, bastion.client, port, timeoutMs)
      : connectDirectly(target, port, timeoutMs));
    const hostKey = await authenticate(client, socket, target, knownKeys, timeoutMs);
    client.on("close", () => bastion?.client.end());
    return { client, ssh: { ...target.ssh, hostKey, ...(bastion && { proxy: bastion.ssh }) } };
  } catch (error) {
    const mayBeBastionFailure = bastion && socket && !(error instanceof HostError && error.kind === "host-key");
    const isBastionLost = mayBeBastionFailure && !(await isServerResponding(bastion.client, timeoutMs));
    socket?.destroy();
    bastion?.client.end();
    if (isBastionLost) throw createBastionLostError(target, bastion.ssh.host);
    throw error;
  }
}
