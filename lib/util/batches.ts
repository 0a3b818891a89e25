/** A bastion's sshd drops connections beyond 10 concurrent handshakes by default (MaxStartups). */
const BATCH_SIZE = 8;

/** Like `Promise.all(items.map(task))`, for a task that connects to a host. */
export async function mapInBatches<Item, Result>(
  items: Item[],
  task: (item: Item) => Promise<Result>,
): Promise<Result[]> {
  const results: Result[] = [];
  for (let index = 0; index < items.length; index += BATCH_SIZE)
    results.push(...(await Promise.all(items.slice(index, index + BATCH_SIZE).map(task))));
  return results;
}
