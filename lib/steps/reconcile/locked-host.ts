// A connection to the step's host, together with the host's lock.
import { HostError, isHostError } from "../../host/errors.ts";
import type { HostClient } from "../../host/host-client.ts";
import { RetryableError, retryUntilTimeout } from "../../util/retry.ts";

export class LockedHost implements AsyncDisposable {
  private readonly connectHost: () => Promise<HostClient>;
  private resources = new AsyncDisposableStack();
  private currentClient!: HostClient;

  private constructor(connectHost: () => Promise<HostClient>) {
    this.connectHost = connectHost;
  }

  static async acquire(connectHost: () => Promise<HostClient>): Promise<LockedHost> {
    const lockedHost = new LockedHost(connectHost);
    await lockedHost.connectAndLock();
    return lockedHost;
  }

  /** `reboot` replaces it, and closes every API and etcd client that was made from the previous one. */
  get client(): HostClient {
    return this.currentClient;
  }

  private async connectAndLock(verifyHost?: (client: HostClient) => Promise<void>): Promise<void> {
    await using resources = new AsyncDisposableStack();
    const client = resources.use(await this.connectHost());
    await verifyHost?.(client);
    resources.use(await client.acquireLock());
    this.currentClient = client;
    this.resources = resources.move();
  }

  /** Reboots the host, connects and takes the lock again, and returns the new boot ID. */
  async reboot(timeoutSeconds: number): Promise<string> {
    const previousBootId = await this.client.readBootId();
    await this.client.scheduleReboot();
    try {
      await this.resources.disposeAsync();
    } catch (error) {
      // The reboot can end the connection first, which releases the lock too.
      if (!isHostError(error, "connection-lost")) throw error;
    }
    let bootId = previousBootId;
    const createRetryError = (cause: string): Error =>
      new RetryableError(`the reboot has exceeded maintenance.rebootTimeout: ${cause}`);
    const verifyRebooted = async (client: HostClient): Promise<void> => {
      bootId = await client.readBootId();
      if (bootId === previousBootId) throw createRetryError(`${client.name} has not rebooted`);
    };
    const reconnect = async (): Promise<void> => {
      try {
        await this.connectAndLock(verifyRebooted);
      } catch (error) {
        // A host that is shutting down or starting also rejects logins, and it can be its own bastion.
        throw error instanceof HostError && error.kind !== "host-key" ? createRetryError(error.message) : error;
      }
    };
    await retryUntilTimeout(timeoutSeconds, reconnect, 1000);
    return bootId;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.resources.disposeAsync();
  }
}
