import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { X509Certificate } from "node:crypto";
import fs from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { test } from "node:test";
import { loadAll } from "js-yaml";
import { renderClusterDocument, SAMPLES } from "../kubeadm-config/helpers.js";
import { runCli, CLI_PATH, createTemporaryDirectory } from "./helpers.js";
import { COMMANDS } from "../../../lib/cli/commands.ts";

async function getStdout(args, input) {
  const { status, stdout, stderr } = await runCli(args, input);
  assert.equal(status, 0, stderr);
  return stdout;
}
const getStdoutLines = async (args, input) => (await getStdout(args, input)).trim().split("\n");

async function assertFails(args, input, message) {
  const { status, stdout, stderr } = await runCli(args, input);
  assert.deepEqual([status, stdout], [1, ""]);
  assert.match(stderr, message);
  assert.doesNotMatch(stderr, /^\s+at /m);
}

test("every command has a module that runs it", async () => {
  for (const { name, load } of COMMANDS) assert.equal(typeof (await load()).run, "function", name);
});

test("migrate prints the file on standard output and its warnings on standard error", async () => {
  const { status, stdout, stderr } = await runCli("config migrate -", `${SAMPLES.v1alpha1}selfHosted: true\n`);
  assert.equal(status, 0);
  assert.deepEqual(loadAll(stdout), loadAll(SAMPLES.v1beta4));
  assert.match(stderr, /^warning: MasterConfiguration.selfHosted: .*\n$/);
});

test("migrate writes a stack, and warns of what a preview would reject", async () => {
  const text = renderClusterDocument("scheduler: {extraArgs: {port: '0'}}\nkubernetesVersion: v1.15.0", "v1beta2");
  const { stdout, stderr } = await runCli("config migrate - --to typescript --kubernetes-version 1.33.4", text);
  assert.match(stdout, /kubernetesVersion: "1.33.4"[^]*address: config.require\("cp1Address"\)/);
  assert.match(stderr, /the stack's scheduler.extraArgs.port: --port does not exist/);
});

test("validate passes the defaults, and names what is wrong with other files", async () => {
  assert.equal(await getStdout("config validate -", await getStdout("config defaults")), "ok\n");
  await assertFails(
    "config validate -",
    renderClusterDocument("networking: {podSubnet: 10.96.0.0/16}"),
    /podSubnet: .*overlaps/,
  );
  await assertFails("config validate -", SAMPLES.v1beta4.replace("192.0.2.11", "10.32.0.5"), /cp-a: .*podSubnet/);
});

test("a missing, unbounded or wrong kind of file and an invalid option each give an error with no stack trace", async () => {
  await assertFails("config migrate absent.yaml", "", /absent.yaml cannot be read: ENOENT/);
  await assertFails("config migrate /dev/zero", "", /larger than 1 MiB/);
  await assertFails("images list --settings -", renderClusterDocument(), /goes with --config/);
  await assertFails("images list --kubernetes-version 1.34", "", /full version/);
  await assertFails("config migrate - --to json", "", /yaml, typescript/);
});

test("images follow the version, the repository and the settings", async () => {
  const settings = "{cni: none, controlPlaneEndpoint: lb.example.com, proxy: {disabled: true}}";
  assert.deepEqual(
    await getStdoutLines(
      "images list --kubernetes-version v1.33.9 --image-repository r.example --settings -",
      settings,
    ),
    [
      ...["apiserver", "controller-manager", "scheduler"].map((name) => `r.example/kube-${name}:v1.33.9`),
      ...["r.example/etcd:3.5.33-0", "r.example/coredns:v1.14.6", "r.example/pause:3.10"],
    ],
  );
  const [requiredImages, allImages] = await Promise.all([
    getStdoutLines("images list"),
    getStdoutLines("images list --all"),
  ]);
  assert.match(
    allImages.filter((image) => !requiredImages.includes(image)).join(),
    /^[^,]*kube-vip[^,]*,[^,]*metrics-server[^,]*$/,
  );
});

test("files cover each architecture and pool, with checksums and Pulumi's plugins", async () => {
  const settings = "{downloads: {kubernetes: 'http://m.example'}, pools: {old: {kubernetesVersion: 1.32.3}}}";
  const args = "files list --kubernetes-version 1.33.4 --arch amd64 arm64 --platform darwin-arm64 --settings -";
  const urls = await getStdoutLines(args, settings);
  const binaryPaths = ["v1.33.4", "v1.32.3"].flatMap((version) =>
    ["kubelet", "kubectl"].map((name) => `${version}/bin/linux/*/${name}`),
  );
  assert.deepEqual(
    urls.filter((url) => url.startsWith("http://m.example/")),
    ["amd64", "arm64"].flatMap((arch) =>
      binaryPaths.flatMap((path) =>
        ["", ".sha256"].map((suffix) => `http://m.example/${path.replace("*", arch)}${suffix}`),
      ),
    ),
  );
  for (const name of ["containerd", "runc", "cni-plugins", "crictl-v1.33.0", "crictl-v1.32.0"])
    assert.match(urls.join("\n"), RegExp(`/${name}[^/]*arm64`));
  const { version } = createRequire(import.meta.url)("@pulumi/kubernetes/package.json");
  assert.ok(urls.at(-1).endsWith(`/v${version}/pulumi-resource-kubernetes-v${version}-darwin-arm64.tar.gz`));
  assert.match(urls.at(-2), /pulumi-resource-command-/);
});

test("render writes the chosen control plane, and never overwrites a file", async (t) => {
  const outputDirectory = join(createTemporaryDirectory(t), "out");
  const settings =
    "{encryptionAlgorithm: ECDSA-P256, controlPlanes: {a: {address: 192.0.2.1}, B: {address: 192.0.2.2}}}";
  const args = ["render", "--settings", "-", "--out", outputDirectory];
  await assertFails(args, settings, /--node one of: a, b/);
  await assertFails(args, "{}", /no control plane.*--address/);
  assert.ok(
    (await getStdoutLines([...args, "--node", "B"], settings)).includes(join(outputDirectory, "manifests/etcd.yaml")),
  );
  const readCertificate = () => fs.readFileSync(join(outputDirectory, "pki/etcd/peer.crt"), "utf8");
  const initialCertificate = readCertificate();
  assert.equal(new X509Certificate(initialCertificate).subject, "CN=b");
  assert.equal(fs.statSync(join(outputDirectory, "pki/ca.key")).mode & 0o777, 0o600);
  await assertFails([...args, "--node", "a"], settings, /not empty/);
  assert.equal(readCertificate(), initialCertificate);
});

test("bash completes commands, options and their choices, and leaves paths to the shell", async () => {
  const script = await getStdout("completion bash");
  const complete = (line) => {
    const completionCommand = `COMP_WORDS=(pulumi-kubeadm "$@"); COMP_CWORD=$#; _pulumi_kubeadm; echo "\${COMPREPLY[*]}"`;
    return execFileSync("bash", ["-c", script + completionCommand, "bash", ...line.split(" ")], {
      encoding: "utf8",
    }).trim();
  };
  assert.equal(complete("co"), "config completion");
  assert.equal(complete("config "), "migrate validate defaults");
  assert.equal(complete("config migrate a.yaml --t"), "--to");
  assert.equal(complete("config migrate --to t"), "typescript");
  assert.equal(complete("completion z"), "zsh");
  assert.equal(complete("config migrate "), "");
  assert.equal(complete("render --out "), "");
});

test("the offline commands load neither Pulumi, SSH nor the certificate encoder", () => {
  const report = `process.on("exit", () => console.log(Object.keys(require.cache).join()))`;
  for (const args of ["config validate -", "images list", "completion zsh"]) {
    const script = `${report}; process.argv = ${JSON.stringify(["node", ...args.split(" ")])}; require(process.env.CLI_PATH)`;
    const options = { input: SAMPLES.v1beta4, encoding: "utf8", env: { CLI_PATH } };
    const loaded = execFileSync(process.execPath, ["-e", script], options);
    assert.match(loaded, /cli.main\.js/);
    assert.doesNotMatch(loaded, /node_modules.(@pulumi|ssh2|node-forge)/);
  }
});
