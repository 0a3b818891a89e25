import { test } from "node:test";
import { assertDiagnostics } from "./helpers.js";
import { validateCluster } from "../../../lib/config/validate.ts";

const assertValidation = (settings, expected = {}) =>
  assertDiagnostics(validateCluster({ kubernetesVersion: "1.34.3", ...settings }), expected);

test("the kubelet and kube-proxy take zeros, empty values and no enforcement", () => {
  assertValidation({
    kubelet: { readOnlyPort: 0, healthzPort: 0, resolvConf: "", evictionHard: {}, enforceNodeAllocatable: ["none"] },
    proxy: { config: { conntrack: { maxPerCore: 0, tcpCloseWaitTimeout: "0s" }, iptables: { masqueradeBit: 0 } } },
  });
});

test("a misspelt or mistyped kubelet or kube-proxy field is named, on the cluster and on a node", () => {
  assertValidation(
    {
      kubelet: { maxpods: 1, systemReserved: { cpu: 1 }, enforceNodeAllocatable: ["none", "pods"], runOnce: true },
      proxy: { config: { mode: "nft", ipvs: { strictArp: true }, configSyncPeriod: 30 } },
      workers: { w: { address: "192.0.2.2", kubelet: { imageGCHighThresholdPercent: 101 } } },
    },
    {
      "kubelet.maxpods": /"maxPods"/,
      "kubelet.systemReserved.cpu": /in quotes/,
      "kubelet.enforceNodeAllocatable": /"none" beside/,
      "kubelet.runOnce": /Remove it/,
      "proxy.config.mode": /"nftables"/,
      "proxy.config.ipvs.strictArp": /"strictARP"/,
      "proxy.config.configSyncPeriod": /must be a string/,
      "workers.w.kubelet.imageGCHighThresholdPercent": /0 to 100/,
    },
  );
});
