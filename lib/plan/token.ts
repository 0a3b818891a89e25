// The step of a bootstrap token.
import { getApiEndpoint } from "../config/endpoints.ts";
import type { TokenSettings } from "../config/types/index.ts";
import { getSshTarget } from "../policy/plan-input.ts";
import { generateBootstrapToken } from "../render/objects/token.ts";
import type { TokenStep } from "../state/steps.ts";
import { parseDurationSeconds } from "../util/duration.ts";
import { getCaBundle, type ClusterPlan } from "./cluster.ts";
import { diffStep, type PlannedStep } from "./diff-step.ts";
import { renderUserData } from "./user-data.ts";

function computeExpiry(ttl: string | undefined): string | undefined {
  const ttlSeconds = ttl ? parseDurationSeconds(ttl) : 0;
  return ttlSeconds > 0 ? new Date(Date.now() + ttlSeconds * 1000).toISOString().replace(/\.\d+/, "") : undefined;
}

/** A token keeps its value, and a `ttl` counts from when that value or the `ttl` was set. */
export function planTokenStep(plan: ClusterPlan, name: string, tokenSettings: TokenSettings): PlannedStep<TokenStep> {
  const { config, stored, controlPlanes, secretValues } = plan.input;
  const { token: configuredToken, pool, ...settings } = tokenSettings;
  const previous = stored.tokens.get(name);
  const token = configuredToken ?? previous?.secrets.token ?? generateBootstrapToken();
  const ttl = settings.expires ? undefined : (settings.ttl ?? "24h");
  const isUnchanged = previous?.secrets.token === token && previous.spec.ttl === ttl;
  const expires = settings.expires ?? (isUnchanged ? previous.spec.expires : computeExpiry(ttl));
  const controlPlaneNodes = controlPlanes.map(({ node }) => node);
  const userData = renderUserData({
    config,
    controlPlaneNodes,
    endpoint: plan.endpoint,
    caBundle: getCaBundle(plan),
    token,
    pool,
    previous: previous?.secrets.userData,
  });
  const desired = {
    spec: {
      clusterId: stored.id,
      name,
      apiEndpoints: controlPlaneNodes.map(getApiEndpoint),
      ...settings,
      ttl,
      expires,
    },
    files: [],
    secrets: { controlPlaneTargets: controlPlanes.map(getSshTarget), token, userData },
    runOptions: {},
  };
  return diffStep("grant-token", desired, { stored: previous, secretValues, shouldRerun: plan.isRestoring });
}
