// kube-router's overlay mode. With `networking.overlay: "auto"` a step selects it, so the DaemonSet records it.
import type { KubernetesObject } from "../config/types/index.ts";

/** "subnet" is kube-router's default: plain routes within a subnet, and IP-in-IP between subnets. */
export type OverlayMode = "subnet" | "none" | "ipip" | "fou";

export interface Overlay {
  mode: OverlayMode;
  /** False until pod traffic between two nodes has worked. Until then a change of the mode interrupts nothing. */
  isFinal: boolean;
}

export interface RouterContainer {
  name: string;
  image: string;
  imagePullPolicy?: string;
  args?: string[];
}

export interface RouterDaemonSet extends KubernetesObject {
  metadata: NonNullable<KubernetesObject["metadata"]> & { resourceVersion?: string };
  spec: { template: { spec: { containers: RouterContainer[]; imagePullSecrets?: unknown } } };
}

export const ROUTER_NAME = "kube-router";
export const FOU_PORT = 5555;
/** On the DaemonSet: the name that the pod network check resolves. Without the annotation there is no check. */
export const CHECK_ANNOTATION = "pulumi-kubeadm/network-check";
const MODE_ANNOTATION = "pulumi-kubeadm/overlay";
const FINAL_ANNOTATION = "pulumi-kubeadm/overlay-final";

const FLAGS: Record<OverlayMode, string[]> = {
  subnet: [],
  none: ["--enable-overlay=false"],
  ipip: ["--overlay-type=full"],
  fou: ["--overlay-type=full", "--overlay-encap=fou", `--overlay-encap-port=${FOU_PORT}`],
};

export const hasOverlayRecord = ({ metadata }: RouterDaemonSet): boolean => !!metadata.annotations?.[MODE_ANNOTATION];

/** A DaemonSet with no record predates the setting, or is the user's, and keeps kube-router's default. */
export const getOverlay = ({ metadata: { annotations = {} } }: RouterDaemonSet): Overlay => ({
  mode: (annotations[MODE_ANNOTATION] as OverlayMode | undefined) ?? "subnet",
  isFinal: annotations[FINAL_ANNOTATION] !== "false",
});

export const findRouterContainer = ({ spec }: RouterDaemonSet): RouterContainer | undefined =>
  spec.template.spec.containers.find(({ name }) => name === ROUTER_NAME);

/** Returns a copy with `overlay`. Its flags come first, so that flags from the user's `transform` override them. */
export function setOverlay(daemonSet: RouterDaemonSet, { mode, isFinal }: Overlay): RouterDaemonSet {
  const copy = structuredClone(daemonSet);
  const container = findRouterContainer(copy);
  if (container) {
    const args = container.args ?? [];
    const previousFlags = FLAGS[getOverlay(daemonSet).mode];
    container.args = [...FLAGS[mode], ...args.filter((arg, index) => arg !== previousFlags[index])];
  }
  copy.metadata.annotations = {
    ...copy.metadata.annotations,
    [MODE_ANNOTATION]: mode,
    [FINAL_ANNOTATION]: String(isFinal),
  };
  return copy;
}
