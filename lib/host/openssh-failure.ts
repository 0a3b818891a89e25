// Classifies why OpenSSH's client did not connect. A host counts as silent only if its own log, or its bastion's, says so.
import { createHostKeyError, createNotForwardedError, NO_ANSWER_REASON, THROTTLING_MESSAGE } from "./dial-errors.ts";
import { DroppedConnectionError, HostError } from "./errors.ts";
import type { OpenSshOptions } from "./openssh-config.ts";
import { createPrivateKeyError } from "./private-key.ts";
import type { SshTarget } from "./ssh-config.ts";

export interface DialFailure {
  target: SshTarget;
  options: OpenSshOptions;
  /** The client's own messages, at level DEBUG2. */
  log: string;
  /** The output of the proxy command or the jump hosts' clients. */
  stderr: string;
  /** The key that the host presented, if the library verifies it. */
  hostKey?: string;
  /** The library's own connection to the last bastion. */
  bastion?: { host: string; log: string };
}

const MAX_DETAIL_LINE_COUNT = 4;
const CLOSED_BEFORE_VERSION = /^kex_exchange_identification: /m;
const CREDENTIALS_REJECTED = /Permission denied \(|Too many authentication failures/;
const HOST_KEY_REJECTED = /Host key verification failed/;

function summarizeOutput(output: string): string {
  const lines = output.split(/[\r\n]+/).filter((line) => line && !/^(debug\d|OpenSSH_)|UNKNOWN port/.test(line));
  return lines.slice(-MAX_DETAIL_LINE_COUNT).join("; ").replace(/\.$/, "") || "ssh did not finish in time";
}

/** For a host that has sent its SSH version. */
function classifyHandshakeFailure({ target, options, log, hostKey }: DialFailure): HostError {
  const summary = summarizeOutput(log);
  if (HOST_KEY_REJECTED.test(log)) {
    const advice = `Connect to ${target.ssh.host} once with ssh, so that known_hosts has its current key`;
    return hostKey
      ? createHostKeyError(target, hostKey)
      : new HostError(target, `ssh did not accept the host key. ${advice}`, "client");
  }
  if (!log.includes("SSH2_MSG_SERVICE_ACCEPT received") || /not responding|Connection timed out/.test(log))
    return new HostError(target, `the SSH handshake failed: ${summary}`, "connection-lost");
  const [, keyError] = /^Load key ".*\/pk-ssh-\w+\/identity": (.*)/m.exec(log) ?? [];
  if (keyError) return createPrivateKeyError(target, keyError);
  if (target.ssh.privateKey && /debug2: (bad|no) passphrase given/.test(log))
    return createPrivateKeyError(target, "ssh.privateKeyPassword is wrong or missing");
  const advice = log.includes("Received disconnect")
    ? "If the agent holds more keys than sshd's MaxAuthTries, set IdentityFile and IdentitiesOnly"
    : "Check the user and its key, certificate, password or agent. ssh cannot prompt on the terminal here";
  return new HostError(target, `SSH did not authenticate "${options.user}": ${summary}. ${advice}`, "authentication");
}

/** For a TCP connection that was established, on which the host sent no SSH version. */
const classifySilentPeer = ({ target, log }: DialFailure): HostError =>
  CLOSED_BEFORE_VERSION.test(log)
    ? new DroppedConnectionError(target, false)
    : new HostError(target, `the SSH handshake failed: ${summarizeOutput(log)}`, "connection-lost");

function classifyDirectFailure(failure: DialFailure): HostError {
  const { target, options, log } = failure;
  if (log.includes("debug1: Connection established.")) return classifySilentPeer(failure);
  // A name with several addresses yields one line for each.
  const reasons = [...log.matchAll(/^debug1: connect to address \S+ port \d+: (.*)/gm)].map(([, reason]) => reason!);
  const noAnswerReason = reasons.find((reason) => NO_ANSWER_REASON.test(reason));
  if (noAnswerReason)
    return new HostError(target, `SSH does not answer on port ${options.port}: ${noAnswerReason}`, "no-answer");
  const summary = summarizeOutput(log || failure.stderr);
  const cause = reasons.length > 0 || log.includes("Could not resolve hostname") ? summary : undefined;
  const detail = `this machine cannot connect to SSH on port ${options.port}: ${summary}`;
  return new HostError(target, detail, "client", { cause });
}

function classifyForwardingFailure(failure: DialFailure, bastion: { host: string; log: string }): HostError {
  const { target, options, log, stderr } = failure;
  const [, channel] = /^debug1: channel (\d+): new.*stdio-forward/m.exec(bastion.log) ?? [];
  if (bastion.log.includes(`debug2: channel ${channel}: open confirm`)) return classifySilentPeer(failure);
  const [, refusal] = new RegExp(`^channel ${channel}: open failed: (.*)`, "m").exec(bastion.log) ?? [];
  // A bastion waits minutes for a host that drops packets, so a timeout of a request that it has received is the host's.
  const isPending = channel !== undefined && !refusal && log.includes("timed out during banner exchange");
  if (isPending || (refusal?.startsWith("connect failed") && NO_ANSWER_REASON.test(refusal)))
    return new HostError(target, `SSH does not answer on port ${options.port}: ${refusal ?? "timed out"}`, "no-answer");
  return createNotForwardedError(target, bastion.host, Number(options.port), refusal ?? summarizeOutput(stderr + log));
}

/** A proxy command does not say which hop failed. The cause only decides whether to try again. */
function classifyProxyFailure({ target, options, log, stderr }: DialFailure): HostError {
  const route = options.proxyjump ? `ProxyJump ${options.proxyjump}` : "ProxyCommand";
  const detail = `its ${route} did not reach the host: ${summarizeOutput(stderr.trim() || log)}`;
  let cause: HostError | undefined;
  // The client of the first hop logs no debug output, so sshd's own message is not available.
  if (stderr.startsWith("kex_exchange_identification: ")) cause = new DroppedConnectionError(target, true);
  else if (CREDENTIALS_REJECTED.test(stderr)) cause = new HostError(target, detail, "authentication");
  else if (!HOST_KEY_REJECTED.test(stderr)) cause = new HostError(target, detail, "connection-lost");
  return new HostError(target, detail, "bastion", { cause });
}

export function classifyDialFailure(failure: DialFailure): HostError {
  const { target, options, log, bastion } = failure;
  if (log.includes("debug1: Remote protocol version")) return classifyHandshakeFailure(failure);
  if (THROTTLING_MESSAGE.test(log)) return new DroppedConnectionError(target, true);
  if (/Bad configuration option: knownhostscommand/i.test(log + failure.stderr))
    return new HostError(target, 'ssh.transport "openssh" needs OpenSSH 8.5 or later', "client");
  if (bastion) return classifyForwardingFailure(failure, bastion);
  return options.proxyjump || options.proxycommand ? classifyProxyFailure(failure) : classifyDirectFailure(failure);
}
