// Usage: node test/lab/record-states.js LIBRARY_DIRECTORY FORMAT_NAME [GROUP...]
// Deploys clusters on lab hosts with the library that is built in LIBRARY_DIRECTORY, and saves each stage's state as
// test/fixtures/states/FORMAT_NAME/STAGE.json. The recorded keys belong to no other cluster.
import fs from "node:fs";
import { dirname, join, resolve } from "node:path";
import { gzipSync } from "node:zlib";
import { ROOT, declareNodes, getAddress, getOutput, recreateHosts, runLab, startProcess, waitUntil } from "./lab.js";
import { HA_HOSTS, declareLayout } from "./scenario.js";
import { Stack } from "./stack.js";

const [libraryDirectory, formatName, ...groupNames] = process.argv.slice(2);

/** 100 years, so that no replay finds a renewal or the end of a rotation due. */
const LIFETIME = "876000h";
const COMMON_ARGS = {
  encryptionAlgorithm: "ECDSA-P256",
  certificateValidityPeriod: LIFETIME,
  caCertificateValidityPeriod: LIFETIME,
};
const RESOURCE_FIELDS = "urn type custom id inputs outputs parent dependencies deletedWith protect".split(" ");

function writeFixture(relativePath, content) {
  const path = join(ROOT, "test/fixtures", relativePath);
  fs.mkdirSync(dirname(path), { recursive: true });
  fs.writeFileSync(path, content);
  console.log(`Recorded ${relativePath}`);
}

/** Deploys `change`, and saves the program and the resulting resources. */
async function recordStage(stack, name, change) {
  await stack.up(change);
  const resources = (await stack.listResources()).map((resource) =>
    Object.fromEntries(RESOURCE_FIELDS.map((field) => [field, resource[field]])),
  );
  const fixture = { args: stack.args, code: { before: "", after: "", name: "k", ...stack.code }, resources };
  writeFixture(`states/${formatName}/${name}.json`, `${JSON.stringify(fixture)}\n`);
}

/** The stages of a group share one cluster. `hosts` are booted, and `nodes` are declared at first. */
const GROUPS = {
  operations: {
    hosts: ["cp1", "w1", "w2"],
    nodes: ["cp1", "w1"],
    async record(stack) {
      await recordStage(stack, "create");
      await stack.kubectl("create", "secret", "generic", "recorded", "--from-literal=key=recorded-value");
      stack.code.after = `exports.joinCommand = new BootstrapToken("extra", { cluster, ttl: "${LIFETIME}" }).joinCommand;`;
      await recordStage(stack, "tokens", {
        bootstrapTokens: { join: { ttl: "0s" } },
        users: { ann: { clusterRole: "view" } },
        backup: { fetch: { id: "one", to: "snapshot.db" } },
      });
      writeFixture(`snapshots/${formatName}.db.gz`, gzipSync(fs.readFileSync(stack.getPath("snapshot.db"))));
      await recordStage(stack, "maintenance", { maintenance: { id: "one", command: "true" } });
      await recordStage(stack, "restore", { restore: { id: "one", from: "snapshot.db" } });
      await recordStage(stack, "replacement", { workers: { w1: { address: getAddress("w2"), instanceId: "second" } } });
      await recordStage(stack, "mid-rotation", { rotate: { all: 1, overlap: LIFETIME } });
    },
  },
  "dedicated-etcd": {
    hosts: ["cp1", "e1"],
    nodes: ["cp1"],
    async record(stack) {
      const etcdArgs = JSON.stringify({ ...COMMON_ARGS, members: declareNodes("e1") });
      stack.code.before = `const { downloads, kubernetesVersion } = args;
args.etcd = { external: new EtcdCluster("store", { downloads, kubernetesVersion, ...${etcdArgs} }).client };`;
      await recordStage(stack, "dedicated-etcd");
    },
  },
  adoption: {
    hosts: ["cp1", "w1"],
    nodes: ["cp1", "w1"],
    async record(stack) {
      await getOutput(startProcess(join(ROOT, "lab/kubeadm-baseline"), ["create", "1.33.4", "1", "1"]));
      await recordStage(stack, "adoption", { adopt: true, controlPlaneEndpoint: "10.77.0.11:6443", cni: "none" });
    },
  },
  upgrade: {
    hosts: ["cp1", "w1"],
    nodes: ["cp1", "w1"],
    async record(stack) {
      await stack.up();
      await recordStage(stack, "upgrade", { kubernetesVersion: "1.34.3" });
      await recordStage(stack, "self-hosting", { selfHosting: true });
    },
  },
  "highly-available": {
    hosts: HA_HOSTS,
    nodes: HA_HOSTS,
    record: (stack) => recordStage(stack, "create-highly-available"),
  },
};

/** Logs in through an SSH agent, so that the lab's private key is not stored in the state. */
async function recordGroup({ hosts, nodes, record }) {
  await using cleanup = new AsyncDisposableStack();
  cleanup.defer(() => runLab("down"));
  await recreateHosts(hosts);
  const stack = await Stack.create(
    { ...COMMON_ARGS, ...declareLayout(nodes) },
    { libraryDirectory: resolve(libraryDirectory) },
  );
  cleanup.defer(() => stack.remove());
  const { ssh, ...args } = stack.args;
  stack.args = args;
  stack.env.SSH_AUTH_SOCK = stack.getPath("agent.sock");
  const agent = stack.start(["ssh-agent", "-D", "-a", stack.env.SSH_AUTH_SOCK]);
  cleanup.defer(() => agent.child.kill());
  await waitUntil(() => getOutput(stack.start(["ssh-add", "-q", "-"], { input: ssh.privateKey })), 10);
  await record(stack);
}

if (!formatName || groupNames.some((name) => !GROUPS[name]))
  throw new Error(`Usage: record-states.js LIBRARY_DIRECTORY FORMAT_NAME [${Object.keys(GROUPS).join("|")}]...`);
for (const name of groupNames.length > 0 ? groupNames : Object.keys(GROUPS)) await recordGroup(GROUPS[name]);
