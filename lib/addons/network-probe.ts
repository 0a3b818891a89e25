// The short-lived pods of the pod network check. They use kube-router's image, which every node has.
// Each reads its targets from an annotation, since addresses are known only after the pods have started, and logs one
// line per round: the round's number, and NAME=RESULT for each target.
import type { Fields, KubernetesObject } from "../config/types/index.ts";
import { SYSTEM_NAMESPACE } from "../render/objects/kinds.ts";
import { findRouterContainer, type RouterDaemonSet } from "./overlay.ts";

/** A "traffic" pod is on the pod network. A "routes" pod is on the host's network, and only reads. */
export type ProbeKind = "traffic" | "routes";

export const PROBE_LABEL = "pulumi-kubeadm/network-probe";
export const TARGETS_ANNOTATION = "pulumi-kubeadm/targets";

/** The target that resolves `name`, the API's Service, through `server`. Every other target is a pod's address. */
export const formatDnsTarget = (name: string, server: string): string => `${name}@${server}`;

const PROBE_FUNCTIONS: Record<ProbeKind, string> = {
  traffic: `probe() {
  case $1 in
    *@*) timeout 2 nslookup "\${1%@*}" "\${1#*@}" | grep -qwF "$KUBERNETES_SERVICE_HOST" && echo ok || echo lost; return ;;
    *:*) header_bytes=48 ;;
    *) header_bytes=28 ;;
  esac
  read -r mtu </sys/class/net/eth0/mtu
  if ping -c 1 -W 1 -s $((mtu - header_bytes)) "$1" >/dev/null; then echo ok
  elif ping -c 1 -W 1 "$1" >/dev/null; then echo small-only
  else echo lost; fi
}`,
  // kube-router's routes have protocol 17. A module that is not loaded counts if the kernel's index lists it.
  routes: `has_module() { grep -qs "/$1.ko" /lib/modules/"$(uname -r)"/modules.dep /lib/modules/"$(uname -r)"/modules.builtin; }
probe() {
  case $1 in
    ipip) [ -e /sys/class/net/tunl0 ] || has_module ipip && echo ok || echo missing; return ;;
    fou) ip fou show >/dev/null || has_module fou && echo ok || echo missing; return ;;
    *:*) family=-6 ;;
    *) family=-4 ;;
  esac
  route=$(ip $family route show match "$1" proto 17)
  case $route in
    '') echo missing ;;
    *'dev tun-'*) device=\${route#*dev }; ip -d link show "\${device%% *}" | grep -q 'encap gue' && echo fou || echo ipip ;;
    *) echo direct ;;
  esac
}`,
};

const PROBE_LOOP = `trap exit TERM
round=0
while :; do
  targets=$(cat /probe/targets)
  [ -z "$targets" ] || {
    round=$((round + 1))
    echo $round $(for target in $targets; do echo "$target=$(probe "$target" 2>/dev/null)" & done; wait)
  }
  sleep 0.3
done`;

export interface ProbePodOptions {
  kind: ProbeKind;
  /** The value of `PROBE_LABEL`, which is unique to one check. */
  checkId: string;
  node: { name: string; uid?: string };
  daemonSet: RouterDaemonSet;
  /** Ends a pod that a killed run has left. */
  lifetimeSeconds: number;
}

export function renderProbePod({ kind, checkId, node, daemonSet, lifetimeSeconds }: ProbePodOptions): Fields {
  const { image, imagePullPolicy } = findRouterContainer(daemonSet)!;
  const isOnHost = kind === "routes";
  const targetsItem = { path: "targets", fieldRef: { fieldPath: `metadata.annotations['${TARGETS_ANNOTATION}']` } };
  return {
    metadata: {
      generateName: `network-${kind}-`,
      labels: { [PROBE_LABEL]: checkId },
      // A drain refuses to evict a pod that has no controller.
      ownerReferences: [{ apiVersion: "v1", kind: "Node", name: node.name, uid: node.uid, controller: true }],
    },
    spec: {
      nodeName: node.name,
      hostNetwork: isOnHost,
      restartPolicy: "Never",
      activeDeadlineSeconds: lifetimeSeconds,
      terminationGracePeriodSeconds: 1,
      automountServiceAccountToken: false,
      enableServiceLinks: false,
      imagePullSecrets: daemonSet.spec.template.spec.imagePullSecrets,
      tolerations: [{ operator: "Exists" }],
      containers: [
        {
          name: "probe",
          image,
          imagePullPolicy: imagePullPolicy === "Never" ? "Never" : "IfNotPresent",
          command: ["/bin/bash", "-c", `${PROBE_FUNCTIONS[kind]}\n${PROBE_LOOP}`],
          securityContext: {
            allowPrivilegeEscalation: false,
            readOnlyRootFilesystem: true,
            capabilities: { add: isOnHost ? [] : ["NET_RAW"], drop: ["ALL"] },
          },
          volumeMounts: [
            { name: "targets", mountPath: "/probe" },
            ...(isOnHost ? [{ name: "modules", mountPath: "/lib/modules", readOnly: true }] : []),
          ],
        },
      ],
      volumes: [
        { name: "targets", downwardAPI: { items: [targetsItem] } },
        ...(isOnHost ? [{ name: "modules", hostPath: { path: "/lib/modules" } }] : []),
      ],
    },
  };
}

/** Exempts the probe pods from a default-deny policy in their namespace. */
export const PROBE_NETWORK_POLICY: KubernetesObject = {
  apiVersion: "networking.k8s.io/v1",
  kind: "NetworkPolicy",
  metadata: { name: "pulumi-kubeadm-network-probe", namespace: SYSTEM_NAMESPACE },
  spec: {
    podSelector: { matchExpressions: [{ key: PROBE_LABEL, operator: "Exists" }] },
    policyTypes: ["Ingress", "Egress"],
    ingress: [{}],
    egress: [{}],
  },
};

export interface ProbeReport {
  round: number;
  /** By target. */
  results: Record<string, string>;
}

/** Returns undefined if `line` is not a complete report. */
export function parseProbeReport(line: string): ProbeReport | undefined {
  const [, round, entries] = /^(\d+) (.+)\n$/.exec(line) ?? [];
  if (!entries) return undefined;
  return { round: Number(round), results: Object.fromEntries(entries.split(" ").map((entry) => entry.split("=", 2))) };
}
