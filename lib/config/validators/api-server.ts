// Rejects authentication and authorization settings with which the API server would never become ready.
import { getValueAtPath } from "../../util/values.ts";
import { findArgValue, toArgList } from "../args.ts";
import type { ClusterSettings } from "../types/index.ts";
import type { Validator } from "./validator.ts";

/** The kubelet's probes and the library's health checks send no credentials. */
const PROBE_PATHS = ["/livez", "/readyz"];
const ANONYMOUS_PROBES_SETTING = `apiServer.authentication to { anonymous: { enabled: true, conditions: [${PROBE_PATHS.map((path) => `{ path: "${path}" }`).join(", ")}] } }`;
/** The spellings of false that Go's flag parser accepts. */
const FALSE_PATTERN = /^(0|f|F|false|False|FALSE)$/;

const listFieldValues = (items: unknown, field: string): unknown[] =>
  Array.isArray(items) ? items.map((item) => getValueAtPath(item, [field])) : [];

function validateAnonymousAccess(validator: Validator<ClusterSettings>): void {
  if (!validator.isValidAndKnown("apiServer.extraArgs", "apiServer.authentication.anonymous")) return;
  const { extraArgs, authentication } = validator.value.apiServer ?? {};
  const flagValue = findArgValue(extraArgs, "anonymous-auth");
  const consequence = `makes ${PROBE_PATHS.join(" and ")} answer 401 to the kubelet's probes, so the API server would never be healthy`;
  if (flagValue !== undefined && FALSE_PATTERN.test(flagValue))
    return validator.report(
      "apiServer.extraArgs",
      `--anonymous-auth=${flagValue} ${consequence}. Remove the flag, and set ${ANONYMOUS_PROBES_SETTING}.`,
    );
  if (!authentication?.anonymous) return;
  if (flagValue !== undefined)
    return validator.report(
      "apiServer.extraArgs",
      "--anonymous-auth cannot be combined with apiServer.authentication.anonymous. Remove the flag.",
    );
  const allowedPaths = listFieldValues(getValueAtPath(authentication, ["anonymous", "conditions"]), "path");
  const areProbesAllowed = allowedPaths.length === 0 || PROBE_PATHS.every((path) => allowedPaths.includes(path));
  if (getValueAtPath(authentication, ["anonymous", "enabled"]) !== true || !areProbesAllowed)
    validator.report("apiServer.authentication.anonymous", `${consequence}. Set ${ANONYMOUS_PROBES_SETTING}.`);
}

function validateAuthorization(validator: Validator<ClusterSettings>): void {
  if (!validator.isValidAndKnown("apiServer.extraArgs")) return;
  const { extraArgs, authorization } = validator.value.apiServer ?? {};
  if (!authorization) return;
  const flag = toArgList(extraArgs).find(({ name }) => /^authorization-(mode|config|webhook-.*)$/.test(name));
  if (flag)
    validator.report(
      "apiServer.extraArgs",
      `--${flag.name} cannot be combined with apiServer.authorization. Remove the flag.`,
    );
  if (!validator.isValidAndKnown("apiServer.authorization")) return;
  const types = listFieldValues(authorization.authorizers, "type");
  const missingTypes = ["Node", "RBAC"].filter((type) => !types.includes(type));
  if (missingTypes.length > 0)
    validator.report(
      "apiServer.authorization.authorizers",
      `replaces the default authorizers, and kubelets and administrators need Node and RBAC. Add ${missingTypes.map((type) => `{ type: "${type}", name: "${type.toLowerCase()}" }`).join(" and ")}.`,
    );
}

export function validateApiServerAccess(validator: Validator<ClusterSettings>): void {
  validateAnonymousAccess(validator);
  validateAuthorization(validator);
}
