// Connects to a host and gathers its facts, in preview and in `up`.
import { setTimeout as sleep } from "node:timers/promises";
import { connectHost, type ConnectOptions } from "./connect.ts";
import { isHostError } from "./errors.ts";
import type { HostClient } from "./host-client.ts";
import type { HostFacts } from "./host-state.ts";
import type { SshConfig, SshTarget } from "./ssh-config.ts";
import { isTransientDialError } from "./ssh-dial.ts";

export interface GatherRequest<T> extends ConnectOptions {
  target: SshTarget;
  address: string;
  etcdDataDirectory: string;
  /** For a new machine in `up`: how long it may take to boot. */
  bootTimeoutSeconds?: number;
  /** Called before each further attempt to connect. */
  onWait?: () => void;
  /** Reads more on the same connection. */
  readMore?: (host: HostClient, facts: HostFacts) => Promise<T>;
}

export interface GatherResult<T> {
  facts: HostFacts;
  /** Has the keys that the host and its bastion presented. */
  ssh: SshConfig;
  more?: T;
}

/** A booting machine rejects the credentials, and sudo, until cloud-init has created the user. */
const AUTHENTICATION_TIMEOUT_SECONDS = 45;
/** Longer than the 5 s that sshd's PerSourcePenalties adds for a failed login, so that penalties do not accumulate. */
const AUTHENTICATION_RETRY_DELAY_MS = 7000;
const RETRY_DELAY_MS = 1000;

/** Returns a function that runs at most `limit` tasks at a time. */
function limitConcurrency(limit: number): <T>(task: () => Promise<T>) => Promise<T> {
  const waiters: (() => void)[] = [];
  let runningCount = 0;
  return async (task) => {
    while (runningCount >= limit) await new Promise<void>((resolve) => waiters.push(resolve));
    runningCount++;
    try {
      return await task();
    } finally {
      runningCount--;
      waiters.shift()?.();
    }
  };
}

// Handshakes cost this machine CPU, and by default a bastion's sshd drops them beyond 10 (MaxStartups).
const runDirectTask = limitConcurrency(32);
const runBastionTask = limitConcurrency(8);

async function connectAndGather<T>(request: GatherRequest<T>): Promise<GatherResult<T>> {
  const { target, address, etcdDataDirectory, bootTimeoutSeconds, readMore } = request;
  using host = await connectHost(target, request);
  const facts = await host.gatherFacts({ address, etcdDataDirectory, bootTimeoutSeconds });
  return { facts, ssh: host.ssh, more: await readMore?.(host, facts) };
}

const isAuthenticationError = (error: unknown): boolean =>
  isHostError(error, "authentication") || (isHostError(error, "bastion") && isAuthenticationError(error.cause));

export async function gatherHostFacts<T = undefined>(request: GatherRequest<T>): Promise<GatherResult<T>> {
  const { proxy, transport } = request.target.ssh;
  // OpenSSH's configuration may name a bastion.
  const runTask = proxy || transport === "openssh" ? runBastionTask : runDirectTask;
  let deadlineMs = Date.now() + (request.bootTimeoutSeconds ?? 0) * 1000;
  for (;;) {
    try {
      return await runTask(() => connectAndGather(request));
    } catch (error) {
      if (isAuthenticationError(error))
        deadlineMs = Math.min(deadlineMs, Date.now() + AUTHENTICATION_TIMEOUT_SECONDS * 1000);
      else if (!isTransientDialError(error)) throw error;
      if (Date.now() >= deadlineMs) throw error;
      request.onWait?.();
      await sleep(isAuthenticationError(error) ? AUTHENTICATION_RETRY_DELAY_MS : RETRY_DELAY_MS);
    }
  }
}
