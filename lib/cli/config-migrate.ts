import { UNKNOWN } from "../util/errors.ts";
import { validateCluster } from "../config/validate.ts";
import { migrateKubeadmConfig } from "../kubeadm-config/migrate.ts";
import { renderStackSource } from "../kubeadm-config/stack-source.ts";
import { readInput, printWarnings } from "./io.ts";
import { readKubeadmFile } from "./stack.ts";

interface Options {
  file: string;
  to: "yaml" | "typescript";
  kubernetesVersion?: string;
}

export async function run({ file, to, kubernetesVersion }: Options): Promise<string> {
  if (to === "typescript") {
    const settings = await readKubeadmFile(file, { kubernetesVersion, address: UNKNOWN });
    printWarnings(validateCluster(settings).map(({ path, message }) => ({ path: `the stack's ${path}`, message })));
    return renderStackSource(settings);
  }
  const { text, notes } = migrateKubeadmConfig(await readInput(file), kubernetesVersion);
  printWarnings(notes);
  return text;
}
