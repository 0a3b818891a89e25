// Prints Cluster arguments as a TypeScript program.
import { UNKNOWN, UserError } from "../util/errors.ts";
import type { ClusterSettings } from "../config/types/index.ts";
import { isMap, formatPath, type Path } from "../util/values.ts";

const LINE_WIDTH = 120;
const SECRET_PATHS = /^(bootstrapTokens\..+\.token|(ca|etcd\.external)\.key|.+\.(password|privateKey(Password)?))$/;

/** A TypeScript expression that is printed verbatim. */
class RawExpression {
  readonly text: string;

  constructor(text: string) {
    this.text = text;
  }
}

function renderKey(key: string): string {
  if (key === "__proto__") return '["__proto__"]';
  return /^[A-Za-z_$][\w$]*$/.test(key) ? key : JSON.stringify(key);
}

/** The name in the stack's configuration of a value that is not known, such as `cp1Address`. */
const getConfigKey = (path: Path): string =>
  path
    .slice(-2)
    .join("-")
    .replace(/[^A-Za-z0-9]+(.?)/g, (_, next: string) => next.toUpperCase());

function renderScalar(value: unknown, path: Path): string {
  if (typeof value === "function") throw new UserError(`${formatPath(path)} is a function, which cannot be printed.`);
  if (value === UNKNOWN) return `config.require("${getConfigKey(path)}")`;
  return SECRET_PATHS.test(path.join(".")) ? `pulumi.secret(${JSON.stringify(value)})` : JSON.stringify(value);
}

/** Prints a value that starts `column` characters into its line. */
function renderValue(value: unknown, path: Path, column: number): string {
  if (value instanceof RawExpression) return value.text;
  if (!Array.isArray(value) && !isMap(value)) return renderScalar(value, path);
  const indent = "  ".repeat(path.length);
  const renderEntry = (key: PropertyKey, item: unknown, label = ""): string =>
    label + renderValue(item, [...path, key], indent.length + 2 + label.length);
  const entries = Array.isArray(value)
    ? value.map((item, index) => renderEntry(index, item))
    : Object.entries(value).flatMap(([key, item]) =>
        item === undefined ? [] : renderEntry(key, item, `${renderKey(key)}: `),
      );
  const [open, close] = Array.isArray(value) ? "[]" : "{}";
  const padding = isMap(value) && entries.length > 0 ? " " : "";
  const line = `${open}${padding}${entries.join(", ")}${padding}${close}`;
  if (path.length > 0 && !line.includes("\n") && column + line.length < LINE_WIDTH) return line;
  return `${open}\n${entries.map((text) => `${indent}  ${text},\n`).join("")}${indent}${close}`;
}

/**
 * The `index.ts` of a stack with this cluster. The SSH credentials, unless `args` has them, and each value that is `UNKNOWN`
 * come from the stack's configuration.
 */
export function renderStackSource(args: ClusterSettings, name = args.clusterName ?? "kubernetes"): string {
  const { kubernetesVersion, ssh, ...rest } = args;
  const sshSettings = {
    ...ssh,
    user: ssh?.user ?? new RawExpression('config.get("sshUser")'),
    privateKey: ssh?.privateKey ?? new RawExpression('config.getSecret("sshKey")'),
  };
  return `import * as pulumi from "@pulumi/pulumi";
import { Cluster } from "pulumi-kubeadm";

const config = new pulumi.Config();

const cluster = new Cluster(${JSON.stringify(name)}, ${renderValue({ kubernetesVersion, ssh: sshSettings, ...rest }, [], 0)});

export const kubeconfig = cluster.kubeconfig;
`;
}
