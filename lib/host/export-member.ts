// Calls export-member.sh, and between its two phases completes the log of the copy.
import { Writable } from "node:stream";
import { finished } from "node:stream/promises";
import { commitAllEntries } from "./etcd-wal.ts";
import type { HostClient } from "./host-client.ts";
import type { ScriptRunner } from "./script-runner.ts";

const TIMEOUT_SECONDS = 3600;

async function readSegment(scripts: ScriptRunner, path: string, sizeBytes: number): Promise<Buffer> {
  const segment = Buffer.alloc(sizeBytes);
  let receivedBytes = 0;
  const output = new Writable({
    write(chunk: Buffer, _encoding, callback) {
      receivedBytes += chunk.copy(segment, receivedBytes);
      callback();
    },
  });
  await scripts.call("machine", ["print_file", path], { output, timeoutSeconds: TIMEOUT_SECONDS });
  await finished(output.end());
  if (receivedBytes !== sizeBytes) throw new Error(`received ${receivedBytes} bytes of ${path}, expected ${sizeBytes}`);
  return segment;
}

export async function exportMember(
  scripts: ScriptRunner,
  { exportId, etcdDataDirectory, workDirectory, podManifest }: Parameters<HostClient["exportMember"]>[0],
): ReturnType<HostClient["exportMember"]> {
  const callScript = (name: string, ...args: string[]) =>
    scripts.readFacts("export-member", [name, exportId, workDirectory, ...args], { timeoutSeconds: TIMEOUT_SECONDS });
  let facts = await callScript("find_export");
  if (!facts.path) {
    const { segmentPath, segmentSize } = await callScript("copy_member", etcdDataDirectory);
    const patch = commitAllEntries(segmentPath!, await readSegment(scripts, segmentPath!, Number(segmentSize)));
    const patchArgs = patch ? [segmentPath!, String(patch.offset), patch.bytes.toString("base64")] : [];
    facts = await callScript("export_copy", podManifest, ...patchArgs);
  }
  return { path: facts.path!, sha256: facts.sha256! };
}
