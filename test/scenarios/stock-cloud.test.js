// Stock workers with ufw and firewalld, behind a bridge that filters as clouds do, with the default overlay "auto".
// The control plane's kernel has no overlay, so it is kept out of the pod network.
import assert from "node:assert/strict";
import { renderService, renderWorkload } from "../lab/checks.js";
import { setCloudFilter } from "../lab/emulated.js";
import { getAddress, runOnHost, waitUntil } from "../lab/lab.js";
import { declareStockImageTests, EMULATED_TIMEOUT_SECONDS } from "../lab/stock-image.js";

const DOWNLOAD_BYTES = 300_000;

/** Any CNI configuration makes a node Ready. */
const cniConfig = { cniVersion: "0.3.1", name: "none", plugins: [{ type: "loopback" }] };
const files = [{ path: "/etc/cni/net.d/99-none.conflist", content: JSON.stringify(cniConfig) }];

// The control plane has no route to pods, so they reach the API with their node's address.
const KEEP_PODS_ON_WORKERS = `
args.proxy.config.iptables = { masqueradeAll: true };
args.transform = ({ metadata, spec }) => {
  const podSpec = spec?.template?.spec;
  if (podSpec && metadata.name === "coredns") podSpec.tolerations = [];
  if (podSpec && metadata.name === "kube-router")
    podSpec.tolerations = [{ key: "node.kubernetes.io/not-ready", operator: "Exists" }];
};`;

async function initialize(stack) {
  stack.code.before = KEEP_PODS_ON_WORKERS;
  await setCloudFilter(true);
}

/** Each worker's pod downloads from the other's, and reaches a Service by name. */
async function assertNetworkWorks(stack) {
  await stack.apply(renderWorkload("DaemonSet", "web", {}), renderService("web"));
  const runInPod = ({ metadata }, command) => stack.kubectl("exec", metadata.name, "--", "sh", "-c", command);
  await waitUntil(async () => {
    await stack.kubectl("rollout", "status", "daemonset/web", "--timeout=60s", "--request-timeout=0");
    const pods = (await stack.get("pods", "-l", "app=web")).items;
    assert.equal(pods.length, 2);
    for (const [client, server] of [pods, pods.toReversed()]) {
      await runInPod(server, `head -c ${DOWNLOAD_BYTES} /dev/urandom >/www/data`);
      const download = `timeout 20 wget -qO- ${server.status.podIP}/data | wc -c`;
      assert.equal(Number(await runInPod(client, download)), DOWNLOAD_BYTES);
      assert.match(await runInPod(client, "timeout 20 wget -qO- web.default.svc.cluster.local"), /^web-/);
    }
  }, EMULATED_TIMEOUT_SECONDS);
  assert.match(await runOnHost("w1", "ip -d link show type ipip"), /encap gue/);
}

declareStockImageTests(
  { w1: "ufw", w2: "firewalld" },
  { args: { controlPlanes: { cp1: { address: getAddress("cp1"), files } } }, initialize, assertNetworkWorks },
);
