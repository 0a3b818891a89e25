// Starts Bash in an SSH session, directly or through sudo, and passes it a script.
import { Transform, type Readable, type Writable } from "node:stream";
import { quoteShellArg } from "./scripts.ts";
import type { Session, SessionResult } from "./ssh-transport.ts";

/** Output before this marker, on either stream, comes from a banner or a shell profile. */
export const START_MARKER = "pulumi-kubeadm-start\n";
const SUDO_PROMPT = "pulumi-kubeadm-password";
const MAX_MESSAGE_LENGTH = 6000;

export interface SudoOptions {
  password?: string;
  /** For `Defaults requiretty` in sudoers. */
  needsTerminal: boolean;
}

export interface ShellExit {
  result: SessionResult;
  /** The end of the standard error. */
  message: string;
}

export interface Shell {
  stdin: Writable;
  stdout: Readable;
  exited: Promise<ShellExit>;
  close(): void;
}

/** Passes on what follows the first occurrence of a marker. */
export class MarkerFilter extends Transform {
  readonly #marker: string;
  readonly #detection = Promise.withResolvers<void>();
  #hasFoundMarker = false;
  #skippedBytes = Buffer.alloc(0);

  constructor(marker: string) {
    super();
    this.#marker = marker;
  }

  get hasFoundMarker(): boolean {
    return this.#hasFoundMarker;
  }

  get skippedText(): string {
    return this.#skippedBytes.toString();
  }

  waitForMarker(): Promise<void> {
    return this.#detection.promise;
  }

  override _transform(chunk: Buffer, _encoding: string, callback: (error?: null, data?: Buffer) => void): void {
    if (this.#hasFoundMarker) return callback(null, chunk);
    this.#skippedBytes = Buffer.concat([this.#skippedBytes, chunk]);
    const index = this.#skippedBytes.indexOf(this.#marker);
    if (index < 0) return callback();
    this.#hasFoundMarker = true;
    this.#detection.resolve();
    const rest = this.#skippedBytes.subarray(index + this.#marker.length);
    callback(null, rest.length > 0 ? rest : undefined);
  }
}

/** The shell reads its script from standard input, so that no argument appears in the process list. */
export function renderShellLauncher(script: string, sudo?: SudoOptions): string {
  const printMarker = `echo ${START_MARKER.trim()}`;
  const bash = `bash -c '${printMarker}; ${printMarker} >&2; eval "$(head -c ${Buffer.byteLength(script)})"'`;
  if (!sudo) return bash;
  const command = `sudo ${sudo.password === undefined ? "-n" : `-S -p ${SUDO_PROMPT}`} ${bash}`;
  if (!sudo.needsTerminal) return command;
  // sudo asks only for a controlling terminal. The three streams bypass it, since a terminal would merge and alter them.
  const inTerminal = quoteShellArg(`exec ${command} <&3 >&4 2>&5 3<&- 4>&- 5>&-`);
  return `sh -c ${quoteShellArg(`SHELL=/bin/sh exec script -qec ${inTerminal} /dev/null 3<&0 4>&1 5>&2 </dev/null >/dev/null`)}`;
}

/** `session` runs the result of `renderShellLauncher`. Returns how it ended if the script did not start. */
export async function startShell(session: Session, script: string, sudo?: SudoOptions): Promise<Shell | ShellExit> {
  const stdout = session.stdout.pipe(new MarkerFilter(START_MARKER));
  // Until the shell has started, sudo could take anything that is written for the password.
  const mayPrompt = sudo?.password !== undefined;
  if (!mayPrompt) session.stdin.write(script);
  let stderr = "";
  let answeredCount = 0;
  session.stderr.setEncoding("utf8").on("data", (chunk: string) => {
    stderr += chunk;
    if (!mayPrompt || stdout.hasFoundMarker || stderr.split(SUDO_PROMPT).length - 1 <= answeredCount) return;
    if (answeredCount++ === 0) session.stdin.write(`${sudo.password}\n`);
    else session.stdin.end();
  });
  const exited = session.result.then((result) => ({
    result,
    message: stderr.split(START_MARKER).at(-1)!.replaceAll(SUDO_PROMPT, "").trim().slice(-MAX_MESSAGE_LENGTH),
  }));
  await Promise.race([stdout.waitForMarker(), exited]);
  if (!stdout.hasFoundMarker) {
    const { result, message } = await exited;
    return { result, message: message || stdout.skippedText.trim() };
  }
  if (mayPrompt) session.stdin.write(script);
  return { stdin: session.stdin, stdout, exited, close: () => session.close() };
}

/** Whether sudo failed because of `Defaults requiretty`. Its translations keep the word "tty". */
export const isTerminalRequired = (message: string): boolean => /^sudo.*\btty\b/im.test(message);

/** Returns the fix for a shell that did not start, and printed `message`. */
export function getShellAdvice(message: string, user: string, sudo?: SudoOptions): string {
  if (!sudo) return "The host needs Bash, and sshd must not force another command";
  if (sudo.needsTerminal && /\bscript\b|\btty\b/.test(message))
    return `sudoers has requiretty. Install the script command of util-linux, or add "Defaults:${user} !requiretty"`;
  if (/\bsudo\b.*not found|not found: sudo/.test(message)) return "Install sudo, or log in as root";
  if (/password is required|authentication is required/.test(message))
    return `Set ssh.password to the password of "${user}", or give that user sudo with NOPASSWD`;
  if (/incorrect password|try again/i.test(message)) return `sudo rejected ssh.password as the password of "${user}"`;
  return `Allow "${user}" to run bash with sudo, without a password or with ssh.password`;
}
