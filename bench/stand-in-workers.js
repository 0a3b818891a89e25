// Adds copies of one real worker to a stack: its resources in state, its Node, and its facts on a replay server.
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { applyDefaults } from "../lib/config/defaults.ts";
import { OPTIONAL_CA_DIRS } from "../lib/config/node.ts";
import { parseRawFacts } from "../lib/host/raw-facts.ts";
import { bundleScript, renderShellCommand } from "../lib/host/scripts.ts";
import { generatePrivateKey, issueCertificate } from "../lib/pki/certificates.ts";
import { listDesiredFiles } from "../lib/policy/desired-files.ts";
import { renderLoadBalancerPod } from "../lib/render/load-balancer.ts";
import { decodeStep, encodeStep } from "../lib/state/command-inputs.ts";
import { computeDigest, computeSha256 } from "../lib/util/hash.ts";
import { toYaml } from "../lib/util/yaml.ts";
import { getAddress, getOutput, runOnHost, startInLab } from "../test/lab/lab.js";

const RECORDED_HOST = "w1";
/** No key or digest can contain this name, so a copy is made by replacing text. */
export const RECORDED_WORKER = { name: "recorded-worker", address: getAddress(RECORDED_HOST) };
const GATEWAY = "10.77.0.1";
const STAND_IN_SUBNET = "10.78.0.0/16";

const listStandIns = (count) =>
  Array.from({ length: count }, (_, index) => ({
    name: `stand-in-${index}`,
    address: `10.78.${Math.floor(index / 250)}.${(index % 250) + 1}`,
  }));

const escapeJson = (text) => JSON.stringify(text).slice(1, -1);
const replaceAll = (replacements, value) =>
  JSON.parse(
    replacements.reduce((text, [from, to]) => text.replaceAll(escapeJson(from), escapeJson(to)), JSON.stringify(value)),
  );

/** The strings that differ on a copy: its name and address, its load balancer's UID, and the digests of its `files`. */
function listReplacements({ name, address }, files, args) {
  const loadBalancerPod = renderLoadBalancerPod(applyDefaults(args));
  const identity = [
    [RECORDED_WORKER.name, name],
    [RECORDED_WORKER.address, address],
    [RECORDED_WORKER.name, name].map((nodeName) => toYaml({ uid: computeDigest([nodeName, loadBalancerPod]) })),
  ];
  const digests = files.map(({ content }) => [content, replaceAll(identity, content)].map(computeSha256));
  return [...identity, ...digests];
}

const getAction = ({ inputs }) => inputs.create ?? inputs.delete;
const readStep = (resource) =>
  decodeStep(getAction(resource), {
    environment: resource.inputs.environment,
    stdin: JSON.parse(resource.inputs.stdin.plaintext),
  });

function copyResource(replacements, resource) {
  const copy = replaceAll(replacements, resource);
  if (!resource.inputs?.stdin) return copy;
  const { environment, stdin } = encodeStep(getAction(resource), replaceAll(replacements, readStep(resource)));
  for (const properties of [copy.inputs, copy.outputs])
    Object.assign(properties, { environment, stdin: { ...properties.stdin, plaintext: JSON.stringify(stdin) } });
  return copy;
}

async function recordFacts() {
  const call = renderShellCommand(["gather_facts", "/var/lib/etcd", "1", ...OPTIONAL_CA_DIRS]);
  return parseRawFacts(await runOnHost(RECORDED_HOST, "bash", `${bundleScript("facts")}\n${call}`));
}

async function issueKubeletCredentials() {
  const readCaFile = (name) => runOnHost("cp1", `cat /etc/kubernetes/pki/ca.${name}`);
  const ca = { cert: await readCaFile("crt"), key: await readCaFile("key") };
  const key = await generatePrivateKey("ECDSA-P256");
  const identity = { commonName: "stand-in", subjectAltNames: [GATEWAY], usages: ["server"] };
  return { key, cert: issueCertificate(identity, key, ca, 86400) };
}

/** With no OS label, no pod selects it, and with no InternalIP, kube-router does not peer with it. */
const renderNode = ({ name }, kubernetesVersion) => ({
  apiVersion: "v1",
  kind: "Node",
  metadata: { name },
  status: {
    addresses: [{ type: "Hostname", address: GATEWAY }],
    conditions: [{ type: "Ready", status: "True", lastHeartbeatTime: new Date().toISOString() }],
    daemonEndpoints: { kubeletEndpoint: { Port: 10250 } },
    nodeInfo: { kubeletVersion: `v${kubernetesVersion}` },
  },
});

/** Raises the number of stand-ins in `stack` to `count`. They answer until the result is disposed. */
export async function addStandInWorkers(stack, count) {
  const standIns = listStandIns(count);
  const added = standIns.filter(({ name }) => !stack.args.workers[name]);
  const state = await stack.exportState("--show-secrets");
  const recordedResources = state.deployment.resources.filter(({ urn }) => urn.includes(RECORDED_WORKER.name));
  const files = listDesiredFiles(readStep(recordedResources.find(({ urn }) => urn.endsWith("-node"))));
  for (const standIn of added) {
    const replacements = listReplacements(standIn, files, stack.args);
    state.deployment.resources.push(...recordedResources.map((resource) => copyResource(replacements, resource)));
    stack.args.workers[standIn.name] = { address: standIn.address };
  }
  await stack.importState(state);
  const items = added.map((standIn) => renderNode(standIn, stack.args.kubernetesVersion));
  const input = JSON.stringify({ apiVersion: "v1", kind: "List", items });
  await getOutput(stack.start(["kubectl", "create", "--validate=false", "-f", "-"], { input }));

  const facts = await recordFacts();
  const recording = {
    hostKey: `${await runOnHost(RECORDED_HOST, "cat /etc/ssh/ssh_host_ed25519_key")}\n`,
    kubeletCredentials: await issueKubeletCredentials(),
    factsByAddress: Object.fromEntries(
      standIns.map((standIn) => [standIn.address, replaceAll(listReplacements(standIn, files, stack.args), facts)]),
    ),
  };
  writeFileSync(stack.getPath("recording.json"), JSON.stringify(recording));
  await getOutput(startInLab(["ip", "route", "replace", "local", STAND_IN_SUBNET, "dev", "lo"]));
  const server = startInLab(["node", join(import.meta.dirname, "replay-server.js"), stack.getPath("recording.json")]);
  await Promise.race([once(server.child.stdout, "data"), getOutput(server)]);
  return { [Symbol.asyncDispose]: () => (server.child.kill(), server.done) };
}
