/**
 * Probes all `servers` concurrently, and returns the first for which `probe` is true. If there is none and a probe
 * rejected, the result is unknown, so that error is thrown.
 */
export function findFirstServer<T>(
  servers: readonly T[],
  probe: (server: T) => Promise<boolean>,
): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    const probes = servers.map(async (server) => {
      if (await probe(server)) resolve(server);
    });
    Promise.allSettled(probes)
      .then(() => Promise.all(probes))
      .then(() => resolve(undefined), reject);
  });
}
