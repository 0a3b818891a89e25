import { randomInt } from "node:crypto";
import type { TokenSettings } from "../../config/types/index.ts";
import { SYSTEM_NAMESPACE } from "./kinds.ts";
import { NODE_TOKEN_GROUP } from "./kubeadm.ts";

export function generateBootstrapToken(): string {
  const generateRandomString = (length: number): string =>
    Array.from({ length }, () => randomInt(36).toString(36)).join("");
  return `${generateRandomString(6)}.${generateRandomString(16)}`;
}

export interface TokenSecret {
  apiVersion: "v1";
  kind: "Secret";
  type: string;
  metadata: { name: string; namespace: string };
  stringData: Record<string, string>;
  [field: string]: unknown;
}

export function renderTokenSecret(token: string, settings: Omit<TokenSettings, "token" | "ttl">): TokenSecret {
  const [id = "", secret = ""] = token.split(".");
  const { expires, description, usages = ["signing", "authentication"], groups = [NODE_TOKEN_GROUP] } = settings;
  return {
    apiVersion: "v1",
    kind: "Secret",
    type: "bootstrap.kubernetes.io/token",
    metadata: { name: `bootstrap-token-${id}`, namespace: SYSTEM_NAMESPACE },
    stringData: {
      "token-id": id,
      "token-secret": secret,
      ...Object.fromEntries(usages.map((usage) => [`usage-bootstrap-${usage}`, "true"])),
      ...(groups.length > 0 && { "auth-extra-groups": groups.join(",") }),
      ...(expires && { expiration: expires }),
      ...(description && { description }),
    },
  };
}
