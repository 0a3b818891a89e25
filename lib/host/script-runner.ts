// Calls the functions of the scripts on one host, and holds that host's lock.
import { once } from "node:events";
import { PassThrough } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { HostError } from "./errors.ts";
import { parseRawFacts, type RawFacts } from "./raw-facts.ts";
import {
  bundleScript,
  listScriptFiles,
  quoteShellArg,
  renderShellCommand,
  type ScriptFile,
  type ScriptName,
} from "./scripts.ts";
import type { CommandRunner, RunOptions } from "./ssh-connection.ts";

const HEARTBEAT_INTERVAL_MS = 5000;
/** If the host does not confirm the release by then, the connection is lost, and the host's own timeout applies. */
const RELEASE_TIMEOUT_MS = 5000;
const MAX_LOCK_SECONDS = 7 * 86_400;

export interface ScriptOptions {
  /** Without it, the scripts use the socket that the host has recorded. */
  criSocket?: string;
  /** Prefixes every path in the scripts. Only tests set it. */
  rootDirectory?: string;
}

export class ScriptRunner {
  readonly target: CommandRunner;
  private readonly options: ScriptOptions;
  private lockError: HostError | undefined;

  constructor(target: CommandRunner, options: ScriptOptions) {
    this.target = target;
    this.options = options;
  }

  listScriptFiles(): ScriptFile[] {
    return listScriptFiles(this.options.rootDirectory);
  }

  /** Throws if the lock was acquired, and lost before it was disposed. */
  verifyLock(): void {
    if (this.lockError) throw this.lockError;
  }

  /** Runs Bash source code, and returns its standard output. */
  async run(source: string, options?: RunOptions): Promise<string> {
    this.verifyLock();
    return this.target.run(source, options);
  }

  /** Calls the function `args[0]` of a script, and returns its standard output. */
  call(script: ScriptName, args: string[], options?: RunOptions): Promise<string> {
    const { criSocket = "", rootDirectory } = this.options;
    const source = `CRI_SOCKET=${quoteShellArg(criSocket)}\n${bundleScript(script, rootDirectory)}\n${renderShellCommand(args)}`;
    // In a group, a script that a lost connection has truncated is a syntax error, and does not run with fewer arguments.
    return this.run(`{\n${source}\n}`, options);
  }

  /** Calls a function that prints facts. */
  async readFacts(script: ScriptName, args: string[], options?: RunOptions): Promise<RawFacts> {
    return parseRawFacts(await this.call(script, args, options));
  }

  async acquireLock(): Promise<AsyncDisposable> {
    const input = new PassThrough();
    const output = new PassThrough();
    const heartbeat = setInterval(() => input.write("\n"), HEARTBEAT_INTERVAL_MS);
    let isHeld = false;
    const holding = this.call("claims", ["hold_lock"], { input, output, timeoutSeconds: MAX_LOCK_SECONDS });
    const exited = holding
      .then(
        () => new HostError(this.target, "the host's lock expired after 20 s without a heartbeat. Run pulumi up again"),
        (error: HostError) => error,
      )
      .then((error) => {
        clearInterval(heartbeat);
        if (isHeld)
          this.lockError =
            error.kind === "connection-lost"
              ? error
              : new HostError(this.target, `the lock was lost, so the step stops: ${error.detail}`);
        return error;
      });
    const failure = await Promise.race([exited, once(output, "data").then(() => undefined)]);
    if (failure) throw failure;
    isHeld = true;
    return {
      [Symbol.asyncDispose]: async () => {
        isHeld = false;
        this.lockError = undefined;
        clearInterval(heartbeat);
        input.end();
        await Promise.race([exited, sleep(RELEASE_TIMEOUT_MS, undefined, { ref: false })]);
      },
    };
  }
}
