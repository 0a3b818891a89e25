// Times kubeadm, with the library's pod network.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { kubeRouter } from "../lib/addons/kube-router.ts";
import { applyDefaults } from "../lib/config/defaults.ts";
import { ROOT, getOutput, startProcess } from "../test/lab/lab.js";
import { startCpuMeter } from "./profile.js";

/** Returns the elapsed and the CPU seconds in which kubeadm brings the cluster on `hosts` to `args`. */
export async function timeKubeadm(stack, hosts, { action, args }) {
  const { kubernetesVersion, controlPlanes, workers, ssh } = args;
  const config = applyDefaults({ kubernetesVersion, controlPlaneEndpoint: "10.77.0.11:6443" });
  const items = kubeRouter.renderObjects(config, { credentials: "" });
  const env = { ...process.env, POD_NETWORK: stack.getPath("network.json"), LAB_SSH_PORT: ssh.port };
  writeFileSync(env.POD_NETWORK, JSON.stringify({ apiVersion: "v1", kind: "List", items }));
  const counts = [controlPlanes, workers].map((nodes) => Object.keys(nodes).length);
  const readCpuSeconds = startCpuMeter(hosts);
  const baseline = startProcess(join(ROOT, "lab/kubeadm-baseline"), [action, kubernetesVersion, ...counts], { env });
  const output = await getOutput(baseline);
  if (process.env.TIMELINE) console.error(output);
  return { elapsedSeconds: parseFloat(output.split("\n").at(-1)), cpuSeconds: readCpuSeconds() };
}
