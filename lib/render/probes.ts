import type { ClusterConfig } from "../config/defaults.ts";
import { parseDurationSeconds } from "../util/duration.ts";
import { hasFeature } from "../config/versions.ts";
import type { Fields } from "../config/types/index.ts";

export interface ProbeTarget {
  host: string;
  port: number;
  scheme?: "HTTP" | "HTTPS";
  liveness: string;
  readiness?: string;
  startup?: string;
}

/** A container's probes and their port, with kubeadm's periods and thresholds. */
export function renderProbes(config: ClusterConfig, target: ProbeTarget): Fields {
  const hasNamedPort = hasFeature(config.kubernetesVersion, "namedProbePorts");
  const renderProbe = (
    path: string,
    initialDelaySeconds: number | undefined,
    periodSeconds: number,
    failureThreshold: number,
  ): Fields => ({
    httpGet: {
      host: ["0.0.0.0", "::"].includes(target.host) ? undefined : target.host,
      port: hasNamedPort ? "probe-port" : target.port,
      path,
      scheme: target.scheme ?? "HTTPS",
    },
    initialDelaySeconds,
    periodSeconds,
    timeoutSeconds: 15,
    failureThreshold,
  });
  const startupFailureThreshold = Math.ceil(
    parseDurationSeconds(config.timeouts.controlPlaneComponentHealthCheck) / 10,
  );
  return {
    ports: hasNamedPort ? [{ name: "probe-port", containerPort: target.port, protocol: "TCP" }] : undefined,
    livenessProbe: renderProbe(target.liveness, 10, 10, 8),
    readinessProbe: target.readiness && renderProbe(target.readiness, undefined, 1, 3),
    startupProbe: renderProbe(target.startup ?? target.liveness, 10, 10, startupFailureThreshold),
  };
}
