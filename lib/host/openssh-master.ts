// One `ssh` process that holds a connection, and the sessions that are multiplexed over it.
import { spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Writable } from "node:stream";
import { finished } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { renderShellCommand } from "./scripts.ts";
import {
  KEEPALIVE_COUNT,
  KEEPALIVE_INTERVAL_SECONDS,
  RESPONSE_TIMEOUT_MS,
  type Session,
  type SessionResult,
} from "./ssh-transport.ts";

const READY_MARKER = "pulumi-kubeadm-connected";
/** The exit status of `ssh` for its own errors, and for a command that a signal ended. */
const CLIENT_ERROR_STATUS = 255;
const SESSION_REFUSED_MESSAGE = "Session open refused by peer";
const STDERR_TIMEOUT_MS = 500;

/** If this process is killed, descriptor 3 closes without a line, and the watchdog ends `ssh` and deletes its directory. */
const WATCHDOG_SCRIPT = '{ read -r line <&3 || { kill $$; rm -rf "$0"; }; } >/dev/null 2>&1 & exec ssh "$@" 3<&-';

/** `ssh` expands tokens that start with `%` in paths and commands. */
const escapeTokens = (value: string): string => value.replaceAll("%", "%%");

/** Quotes a path as one word of an option's value. */
export const quoteOptionPath = (path: string): string => `"${escapeTokens(path).replace(/["\\]/g, "\\$&")}"`;

export const toOptionArgs = (options: Record<string, string | number | undefined>): string[] =>
  Object.entries(options).flatMap(([name, value]) => (value === undefined ? [] : ["-o", `${name}=${value}`]));

export class OpenSshMaster {
  /** Only this user can enter it. The name is short, because the path of a socket is limited to about 100 bytes. */
  readonly #directory = mkdtempSync(join(tmpdir(), "pk-ssh-"));
  #child: ChildProcess | undefined;
  #isRunning = false;
  #stderr = "";

  /** The output of the proxy command and the jump hosts' clients, and the server's banner. */
  get stderr(): string {
    return this.#stderr;
  }

  getPath(name: string): string {
    return join(this.#directory, name);
  }

  /** Returns the path of the new file. */
  writeFile(name: string, content: string, mode = 0o600): string {
    writeFileSync(this.getPath(name), content, { mode });
    return this.getPath(name);
  }

  /** Returns an empty string for a file that does not exist. */
  readFile(name: string): string {
    return existsSync(this.getPath(name)) ? readFileSync(this.getPath(name), "utf8") : "";
  }

  /** The messages of this `ssh` process alone, so that none from a jump host is taken for the host's. */
  readLog(): string {
    return this.readFile("log");
  }

  /** Returns whether `ssh` has authenticated within `timeoutMs`. `args` end with the destination. */
  async start(args: string[], env: NodeJS.ProcessEnv, timeoutMs: number): Promise<boolean> {
    const masterOptions = toOptionArgs({
      ControlMaster: "yes",
      ControlPath: quoteOptionPath(this.getPath("socket")),
      ControlPersist: "no",
      // `ssh` runs this command once the control socket listens.
      PermitLocalCommand: "yes",
      LocalCommand: `echo ${READY_MARKER}`,
      LogLevel: "DEBUG2",
      ServerAliveInterval: KEEPALIVE_INTERVAL_SECONDS,
      ServerAliveCountMax: KEEPALIVE_COUNT,
      ClearAllForwardings: "yes",
      ForwardAgent: "no",
      ForwardX11: "no",
      RemoteCommand: "none",
    });
    const sshArgs = ["-N", "-T", "-E", this.getPath("log"), ...masterOptions, ...args];
    const child = spawn("/bin/sh", ["-c", WATCHDOG_SCRIPT, this.#directory, ...sshArgs], {
      env,
      stdio: ["ignore", "pipe", "pipe", "pipe"],
    });
    this.#child = child;
    await once(child, "spawn");
    this.#isRunning = true;
    const watchdog = (child.stdio[3] as Writable).on("error", () => undefined);
    const { promise: outcome, resolve } = Promise.withResolvers<boolean>();
    const timer = setTimeout(() => child.kill("SIGKILL"), timeoutMs);
    child.stderr!.setEncoding("utf8").on("data", (chunk: string) => (this.#stderr += chunk));
    child.stdout!.on("data", (chunk: Buffer) => chunk.includes(READY_MARKER) && resolve(true));
    child.on("exit", () => {
      this.#isRunning = false;
      watchdog.end("\n");
      resolve(false);
    });
    const isConnected = await outcome;
    clearTimeout(timer);
    // A proxy command may keep the stream open.
    if (!isConnected) await Promise.race([finished(child.stderr!), sleep(STDERR_TIMEOUT_MS)]);
    return isConnected;
  }

  /** A client that cannot use the master would connect by itself, with none of its checks. `ProxyCommand` prevents that. */
  #listClientArgs(): string[] {
    const options = { ControlPath: quoteOptionPath(this.getPath("socket")), ProxyCommand: "false", BatchMode: "yes" };
    return ["-F", "none", "-T", ...toOptionArgs(options)];
  }

  /** A `ProxyCommand` that reaches its host through this connection. */
  renderProxyCommand(): string {
    return `${escapeTokens(renderShellCommand(["ssh", ...this.#listClientArgs()]))} -W '[%h]:%p' master`;
  }

  /** The result is "lost" for every exit with `CLIENT_ERROR_STATUS` that is not a refusal. */
  async #spawnClient(command: string): Promise<Session> {
    const child = spawn("ssh", [...this.#listClientArgs(), "master", command]);
    await once(child, "spawn");
    // A write after the command has exited fails, and the result has the cause.
    child.stdin.on("error", () => undefined);
    let stderrStart: string | undefined;
    child.stderr.once("data", (chunk: Buffer | string) => (stderrStart = chunk.toString()));
    const result = new Promise<SessionResult>((resolve) =>
      child.on("close", (status) => {
        if (status !== null && status !== CLIENT_ERROR_STATUS) resolve({ kind: "exit", status });
        else if (stderrStart?.split("\n")[0]!.includes(SESSION_REFUSED_MESSAGE))
          resolve({ kind: "refused", reason: SESSION_REFUSED_MESSAGE });
        else resolve({ kind: "lost" });
      }),
    );
    return { stdin: child.stdin, stdout: child.stdout, stderr: child.stderr, result, close: () => child.kill() };
  }

  /** `ssh` reports a command that a signal ended as one that exited with status 255. */
  async openSession(command: string): Promise<Session> {
    const session = await this.#spawnClient(command);
    const result = session.result.then(async (clientResult): Promise<SessionResult> =>
      clientResult.kind === "lost" && (await this.isResponding(RESPONSE_TIMEOUT_MS))
        ? { kind: "exit", status: CLIENT_ERROR_STATUS }
        : clientResult,
    );
    return { ...session, result };
  }

  /** Whether sshd replies to a request for a session. A refusal is as good a reply as any. */
  async isResponding(timeoutMs: number): Promise<boolean> {
    const session = this.#isRunning && (await this.#spawnClient("true").catch(() => undefined));
    if (!session) return false;
    session.stdin.end();
    session.stdout.resume();
    const timeout = sleep(timeoutMs, { kind: "lost" }, { ref: false });
    const { kind } = await Promise.race([session.result, timeout]);
    session.close();
    return kind !== "lost";
  }

  close(): void {
    this.#isRunning = false;
    this.#child?.kill();
    this.#child?.stdout?.destroy();
    this.#child?.stderr?.destroy();
    rmSync(this.#directory, { recursive: true, force: true });
  }
}
