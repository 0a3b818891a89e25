import { parseMachineFacts } from "../../../lib/host/facts.ts";
import { findOsFamily } from "../../../lib/os/registry.ts";
import { describeHostChanges } from "../../../lib/plan/host-changes.ts";
import { planHostProperties } from "../../../lib/policy/host-setup.ts";
import { applyDefaults } from "../../../lib/config/defaults.ts";
import { ARGS, createHostFacts, formatErrors, planRun, SINGLE_NODE } from "../plan/helpers.js";

export const { address } = ARGS.controlPlanes.cp1;

/** Plans a single-node cluster on a host whose scripts print `rawFacts`. */
export async function planOnImage(rawFacts, settings = {}, otherFacts = {}) {
  const { os, hostProperties, missingTools, runtime } = parseMachineFacts(rawFacts, address);
  const facts = createHostFacts(address, { os, hostProperties, missingTools, runtime, ...otherFacts });
  const config = applyDefaults({ ...ARGS, ...settings });
  const cp1 = { facts, hostProperties: planHostProperties(config, { name: "cp1", address, role: "worker" }, facts) };
  const plan = await planRun({ ...SINGLE_NODE, ...settings }, undefined, { observations: { cp1 } });
  const [node] = plan.controlPlanes;
  return {
    family: findOsFamily(os)?.name,
    errors: formatErrors(plan),
    setup: node.prepareStep.step.runOptions.hostSetup ?? {},
    firewall: node.prepareStep.step.spec.firewall,
    preview: describeHostChanges(node).join("\n"),
    readFile: (suffix) => node.reconcileStep.step.files.find(({ path }) => path.endsWith(suffix))?.content,
  };
}
