import { UNKNOWN } from "../util/errors.ts";
import { loadClusterConfig } from "./stack.ts";

export async function run({ file, kubernetesVersion }: { file: string; kubernetesVersion?: string }): Promise<string> {
  await loadClusterConfig({ config: file, kubernetesVersion, address: UNKNOWN });
  return "ok\n";
}
