// A Pulumi project in a temporary directory, run by the real CLI on the lab's network.
import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { ROOT, getLabSettings, getOutput, sleep, startInLab, startProcess } from "./lab.js";

/** The built checkout of the library under test. */
export const LIBRARY_DIRECTORY = resolve(process.env.LIBRARY_DIRECTORY ?? ROOT);

export const UP = ["up", "--yes", "--skip-preview"];
export const DESTROY = ["destroy", "--yes", "--skip-preview"];

/** Renders a CommonJS program. The code in `before` may change `args` or `opts`, and that in `after` may use `cluster`. */
export const renderProgram = (args, { before = "", after = "", name = "k" }) => `
const pulumi = require("@pulumi/pulumi");
const { BootstrapToken, Cluster, ControlPlaneNode, EtcdCluster, WorkerNode } = require("pulumi-kubeadm");
const args = ${JSON.stringify(args, null, 2)};
const opts = {};
${before}
const cluster = new Cluster(${JSON.stringify(name)}, args, opts);
exports.kubeconfig = cluster.kubeconfig;
${after}
`;

export class Stack {
  /** Options for `renderProgram`. */
  code = {};
  /** Additional environment variables for every process. */
  env = {};

  /** With `isLinked`, the project uses the build and packages of `libraryDirectory`. Otherwise the test installs them. */
  static async create(args, { isLinked = true, labOptions = [], libraryDirectory = LIBRARY_DIRECTORY } = {}) {
    const stack = new Stack();
    stack.directory = fs.mkdtempSync(join(tmpdir(), "stack-"));
    const labSettings = await getLabSettings(...labOptions);
    const kubelet = { ...labSettings.kubelet, ...args.kubelet };
    stack.args = { kubernetesVersion: "1.33.4", ...labSettings, ...args, kubelet };
    fs.mkdirSync(stack.getPath("state"));
    fs.writeFileSync(
      stack.getPath("Pulumi.yaml"),
      "name: test\nruntime: {name: nodejs, options: {typescript: false}}\n",
    );
    fs.writeFileSync(stack.getPath("package.json"), "{}");
    if (isLinked) stack.linkLibrary(libraryDirectory);
    await stack.pulumi("stack", "init", "test");
    return stack;
  }

  linkLibrary(libraryDirectory) {
    fs.rmSync(this.getPath("node_modules"), { recursive: true, force: true });
    fs.mkdirSync(this.getPath("node_modules"));
    fs.symlinkSync(libraryDirectory, this.getPath("node_modules/pulumi-kubeadm"));
    fs.symlinkSync(join(libraryDirectory, "node_modules/@pulumi"), this.getPath("node_modules/@pulumi"));
  }

  getPath(name) {
    return join(this.directory, name);
  }

  remove() {
    fs.rmSync(this.directory, { recursive: true, force: true });
  }

  /** Writes index.js from `source`, or else from `args` and `code`, and starts a process in the project. */
  start(args, options = {}) {
    if (this.source !== null)
      fs.writeFileSync(this.getPath("index.js"), this.source ?? renderProgram(this.args, this.code));
    const env = {
      HOME: this.directory,
      PULUMI_BACKEND_URL: `file://${this.getPath("state")}`,
      PULUMI_CONFIG_PASSPHRASE: "test",
      KUBECONFIG: this.getPath("kubeconfig"),
    };
    const started = startInLab(args, {
      pathPrefix: this.pathPrefix,
      cwd: this.directory,
      ...options,
      env: { ...env, ...this.env, ...options.env },
    });
    if (process.env.VERBOSE && /^(up|preview|destroy)$/.test(args[1]))
      for (const stream of ["stdout", "stderr"]) started.child[stream].on("data", (text) => process.stderr.write(text));
    return started;
  }

  pulumi(...args) {
    return getOutput(this.start(["pulumi", ...args, "--non-interactive"]));
  }

  /** Runs the library's own command line tool, and resolves like `done` of `startProcess`. */
  runCli(...args) {
    const packageDirectory = this.getPath("node_modules/pulumi-kubeadm");
    const { bin } = JSON.parse(fs.readFileSync(join(packageDirectory, "package.json"), "utf8"));
    return this.start(["node", join(packageDirectory, bin["pulumi-kubeadm"]), ...args]).done;
  }

  /** Deploys `args` with `change`, and keeps `change` in `args`. */
  async up(change = {}, ...options) {
    const result = await this.runWithChange(change, ...UP, ...options);
    assert.equal(result.code, 0, result.output);
    Object.assign(this.args, change);
    await this.saveKubeconfig();
    return result;
  }

  /** Like `up`, and returns the output of a preview before it. Only a preview describes the planned changes. */
  async previewAndUp(change = {}) {
    const output = await this.preview(change);
    await this.up(change);
    return output;
  }

  async saveKubeconfig() {
    this.outputs = JSON.parse(await this.pulumi("stack", "output", "--json", "--show-secrets"));
    fs.writeFileSync(this.getPath("kubeconfig"), this.outputs.kubeconfig ?? "");
  }

  /** Runs one Pulumi command with `change`, and does not keep `change`. */
  async runWithChange(change, ...args) {
    const originalArgs = this.args;
    this.args = { ...originalArgs, ...change };
    const started = this.start(["pulumi", ...args, "--non-interactive"]);
    this.args = originalArgs;
    return started.done;
  }

  async upExpectingFailure(change, ...options) {
    const result = await this.runWithChange(change, ...UP, ...options);
    assert.notEqual(result.code, 0, result.output);
    return result;
  }

  /**
   * Sends `signal` to a Pulumi command `delayMs` after its output matches `pattern`, and releases the stack's lock.
   * The command has its own process group, so that SIGINT reaches the plugins too, as Ctrl-C does.
   */
  async interrupt(args, pattern, { delayMs = 0, signal = "SIGKILL" } = {}) {
    const { child, result } = this.start(["pulumi", ...args, "--non-interactive"], { detached: signal === "SIGINT" });
    const exited = once(child, "exit");
    while (!pattern.test(result.output) && child.exitCode === null) await sleep(10);
    await sleep(delayMs);
    assert.equal(child.exitCode, null, `Pulumi exited before ${signal} was sent:\n${result.output}`);
    process.kill(signal === "SIGINT" ? -child.pid : child.pid, signal);
    const [code] = await exited;
    assert.notEqual(code, 0, result.output);
    // The two commands of "A cancelled run" in docs/recovery.md that precede the next run.
    await getOutput(startProcess("find", [this.getPath("state/.pulumi"), "-name", "*.attrs", "-empty", "-delete"]));
    await this.pulumi("cancel", "--yes");
  }

  async preview(change = {}, ...options) {
    const { code, output } = await this.runWithChange(change, "preview", ...options);
    assert.equal(code, 0, output);
    return output;
  }

  /** Asserts that a preview with `change` fails, and that its output matches each of `patterns`. */
  async assertPreviewFails(change, ...patterns) {
    const { code, output } = await this.runWithChange(change, "preview");
    assert.notEqual(code, 0, output);
    for (const pattern of patterns) assert.match(output, pattern);
  }

  assertNoChanges() {
    return this.preview({}, "--expect-no-changes", "--diff");
  }

  destroy(...options) {
    return this.pulumi(...DESTROY, ...options);
  }

  async destroyExpectingFailure() {
    const result = await this.runWithChange({}, ...DESTROY);
    assert.notEqual(result.code, 0, result.output);
    return result;
  }

  async exportState(...options) {
    return JSON.parse(await this.pulumi("stack", "export", ...options));
  }

  async importState(state) {
    fs.writeFileSync(this.getPath("exported.json"), JSON.stringify(state));
    await this.pulumi("stack", "import", "--file", "exported.json");
  }

  /** Returns the resources in state, with secrets in plaintext. */
  async listResources() {
    return (await this.exportState("--show-secrets")).deployment.resources ?? [];
  }

  kubectl(...args) {
    return getOutput(this.start(["kubectl", "--request-timeout=30s", ...args]));
  }

  async get(...args) {
    return JSON.parse(await this.kubectl("get", ...args, "-o", "json"));
  }

  apply(...items) {
    const input = JSON.stringify({ apiVersion: "v1", kind: "List", items });
    return getOutput(this.start(["kubectl", "apply", "-f", "-"], { input }));
  }
}
