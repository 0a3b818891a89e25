import * as pulumi from "@pulumi/pulumi";
import { connectHost } from "../host/connect.ts";
import type { NodePlan } from "../plan/node.ts";
import type { PlanInput } from "../policy/plan-input.ts";
import { checkUpgrade } from "../upgrade/check-plan.ts";
import type { Diagnostic } from "../util/errors.ts";

/** Runs the upgrade checks for `plans`, logs their warnings on `resource`, and returns their errors. */
export async function validateUpgrade(
  input: PlanInput,
  plans: NodePlan[],
  resource: pulumi.Resource,
): Promise<Diagnostic[]> {
  const { errors, warnings } = await checkUpgrade(input, plans, connectHost);
  for (const warning of warnings) void pulumi.log.warn(warning, resource);
  return errors;
}
