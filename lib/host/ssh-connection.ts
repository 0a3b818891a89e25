// A connection to a host, on which every command runs as root.
import { Duplex, Readable, type Writable } from "node:stream";
import { text } from "node:stream/consumers";
import { finished } from "node:stream/promises";
import { getErrorMessage } from "../util/errors.ts";
import { withTimeout } from "../util/retry.ts";
import { ConnectError, ExitStatusError, HostError } from "./errors.ts";
import {
  getShellAdvice,
  isTerminalRequired,
  renderShellLauncher,
  startShell,
  type Shell,
  type ShellExit,
  type SudoOptions,
} from "./remote-shell.ts";
import type { SshConfig, SshTarget } from "./ssh-config.ts";
import { dialHost, trustPinnedKey, type HostKeyPolicy } from "./ssh-dial.ts";
import { RESPONSE_TIMEOUT_MS, type Transport } from "./ssh-transport.ts";
import { findNoAnswerReason, renderRelayScript, waitForRelay } from "./tcp-relay.ts";

const RELAY_START_TIMEOUT_SECONDS = 180;
const MAX_TRANSPORT_COUNT = 32;

export interface RunOptions {
  timeoutSeconds?: number;
  input?: Readable;
  /** Receives the standard output, which is then not returned. */
  output?: Writable;
}

/** Runs Bash source code on a host. */
export interface CommandRunner extends SshTarget {
  /** Returns the standard output. */
  run(script: string, options?: RunOptions): Promise<string>;
}

export class SshConnection implements CommandRunner, Disposable {
  readonly name: string;
  readonly ssh: SshConfig;
  private readonly primary: Transport;
  /** sshd limits the sessions of one connection (`MaxSessions`), so another is opened when all are full. */
  private readonly transports: Promise<Transport>[];
  /** The number of sessions that have been requested, for each transport that has connected. */
  private readonly sessionCounts = new Map<Transport, number>();
  private readonly startingRelays = new Set<Promise<unknown>>();
  private lastRelayStartMs = 0;
  private sudo: SudoOptions | undefined;
  private isClosed = false;

  private constructor(name: string, transport: Transport) {
    this.name = name;
    this.ssh = transport.ssh;
    this.primary = transport;
    this.transports = [Promise.resolve(transport)];
    this.sessionCounts.set(transport, 0);
    this.sudo = transport.user === "root" ? undefined : { password: this.ssh.password, needsTerminal: false };
  }

  /** `attemptLimit` overrides `ssh.dialErrorLimit`. */
  static async connect(target: SshTarget, policy: HostKeyPolicy, attemptLimit?: number): Promise<SshConnection> {
    return new SshConnection(target.name, await dialHost(target, policy, attemptLimit));
  }

  [Symbol.dispose](): void {
    this.isClosed = true;
    for (const transport of this.sessionCounts.keys()) transport.close();
  }

  /** Rejects unless sshd still responds. Until it does, silence from a command or a tunnel says nothing about the host. */
  async verifyConnected(): Promise<void> {
    const transports = [...this.sessionCounts.keys()];
    const responses = await Promise.all(transports.map((transport) => transport.isResponding(RESPONSE_TIMEOUT_MS)));
    if (responses.includes(false)) throw this.createLostError();
  }

  /**
   * Opens a TCP connection from the host, by sshd's forwarding or else through a relay. Rejects with a `ConnectError` if the
   * destination does not answer, and with a `HostError` for any other failure.
   */
  async openTunnel(host: string, port: number): Promise<Duplex> {
    const channel = await this.primary.forward(host, port);
    if (channel) return channel;
    const relay = await waitForRelay(await this.startRelay(host, port));
    if (relay instanceof Duplex) return relay;
    const reason = findNoAnswerReason(relay);
    if (reason) throw new ConnectError(reason);
    await this.verifyConnected();
    throw new HostError(this, `cannot open a connection to ${host} port ${port}: ${relay.message}`, "forwarding");
  }

  /**
   * Waits until the pending relays have begun to connect, and returns when the last one did, in epoch milliseconds. Silence
   * before that time says nothing about a destination.
   */
  async waitForRelayStarts(): Promise<number> {
    await Promise.all(this.startingRelays);
    return this.lastRelayStartMs;
  }

  async run(
    script: string,
    { timeoutSeconds = 120, input = Readable.from([]), output }: RunOptions = {},
  ): Promise<string> {
    const timeoutError = new HostError(this, `a command did not finish in ${timeoutSeconds} s`);
    // Without a listener, a stream that fails while the session opens would end the process.
    const streamFailure = new Promise<never>((_, reject) => {
      input.on("error", reject);
      output?.on("error", reject);
    });
    const cancellation = new AbortController();
    const execute = async (): Promise<string> =>
      this.exchange(await this.startRootShell(script, cancellation.signal), input, output);
    try {
      return await withTimeout(timeoutSeconds * 1000, Promise.race([streamFailure, execute()]), () => timeoutError);
    } catch (error) {
      cancellation.abort();
      if (error === timeoutError) await this.verifyConnected();
      throw error instanceof HostError
        ? error
        : new HostError(this, getErrorMessage(error), "client", { cause: error });
    }
  }

  private createLostError(): HostError {
    const detail = "the SSH connection was lost. Run pulumi up again once the host is reachable";
    return new HostError(this, detail, "connection-lost");
  }

  private async dialAdditionalTransport(): Promise<Transport> {
    const transport = await dialHost(this, trustPinnedKey).catch((cause: HostError) => {
      void this.transports.pop();
      const detail = `sshd's MaxSessions is reached, and another SSH connection failed: ${cause.detail}`;
      throw new HostError(this, detail, "connection-lost", { cause });
    });
    this.sessionCounts.set(transport, 0);
    if (this.isClosed) transport.close();
    return transport;
  }

  /** Runs `script` on the first transport that has a free session. Returns how the session ended if it did not start. */
  private async openShell(script: string, signal: AbortSignal, sudo?: SudoOptions): Promise<Shell | ShellExit> {
    for (let index = 0; ; index++) {
      if (this.isClosed) throw this.createLostError();
      const transport = await (this.transports[index] ??= this.dialAdditionalTransport());
      this.sessionCounts.set(transport, this.sessionCounts.get(transport)! + 1);
      const session = await transport.openSession(renderShellLauncher(script, sudo));
      if (signal.aborted) session.close();
      signal.throwIfAborted();
      signal.addEventListener("abort", () => session.close());
      const shell = await startShell(session, script, sudo);
      if (!("result" in shell)) return shell;
      if (shell.result.kind === "lost") throw this.createLostError();
      if (shell.result.kind !== "refused") return shell;
      if (!(await transport.isResponding(RESPONSE_TIMEOUT_MS))) throw this.createLostError();
      // If this was the transport's only session, another transport would be refused too.
      if (this.sessionCounts.get(transport) === 1 || index === MAX_TRANSPORT_COUNT - 1)
        throw new HostError(this, `sshd refuses to start a command: ${shell.result.reason}`);
    }
  }

  private async startRootShell(script: string, signal: AbortSignal): Promise<Shell> {
    const { sudo } = this;
    const shell = await this.openShell(script, signal, sudo);
    if (!("result" in shell)) return shell;
    if (sudo && !sudo.needsTerminal && isTerminalRequired(shell.message)) {
      this.sudo = { ...sudo, needsTerminal: true };
      return this.startRootShell(script, signal);
    }
    const advice = getShellAdvice(shell.message, this.primary.user, sudo);
    throw new HostError(this, `cannot start a root shell: ${shell.message}. ${advice}`, "authentication");
  }

  /** A relay runs as the user that is logged in, since it needs no privilege. */
  private async startRelay(host: string, port: number): Promise<Shell> {
    const createError = (reason: string): HostError =>
      new HostError(this, `cannot start a relay to ${host} port ${port}: ${reason}`, "forwarding");
    const cancellation = new AbortController();
    const starting = withTimeout(
      RELAY_START_TIMEOUT_SECONDS * 1000,
      this.openShell(renderRelayScript(host, port), cancellation.signal),
      () => {
        cancellation.abort();
        return createError(`no shell started in ${RELAY_START_TIMEOUT_SECONDS} s`);
      },
    ).then((shell) => {
      if ("result" in shell) throw createError(`${shell.message}. ${getShellAdvice(shell.message, this.primary.user)}`);
      this.lastRelayStartMs = Date.now();
      return shell;
    });
    this.startingRelays.add(starting);
    return starting.finally(() => this.startingRelays.delete(starting));
  }

  private async exchange(shell: Shell, input: Readable, output?: Writable): Promise<string> {
    input.pipe(shell.stdin);
    if (output) shell.stdout.pipe(output);
    const stdout = output ? finished(shell.stdout).then(() => "") : text(shell.stdout);
    const { result, message } = await shell.exited;
    if (result.kind === "signal") throw new HostError(this, `a command was killed by a signal. ${message}`.trim());
    if (result.kind !== "exit") throw this.createLostError();
    if (result.status !== 0)
      throw new ExitStatusError(this, message || `a command failed with status ${result.status}`, result.status);
    return stdout;
  }
}
