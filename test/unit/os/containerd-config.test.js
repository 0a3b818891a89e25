import assert from "node:assert/strict";
import { test } from "node:test";
import { parse } from "smol-toml";
import { editContainerdConfig } from "../../../lib/os/containerd-config.ts";
import { setUpOperatingSystem } from "../../../lib/steps/set-up-host.ts";

const RUNC = { runtime_type: "io.containerd.runc.v2", options: { SystemdCgroup: true } };
const editConfig = (content, ...changes) => structuredClone(parse(editContainerdConfig(content, changes)));

test("Docker's file, also with a BOM and CRLF, gets a version, the CRI and the systemd driver", () => {
  for (const content of ['# Docker\ndisabled_plugins = ["cri"]\n', '\uFEFF# Docker\r\ndisabled_plugins = ["cri"]\r\n'])
    assert.deepEqual(editConfig(content, "enable-cri", "systemd-cgroup"), {
      version: 2,
      disabled_plugins: [],
      plugins: { "io.containerd.grpc.v1.cri": { containerd: { runtimes: { runc: RUNC } } } },
    });
});

test("a file keeps its format, its default runtime and the types of its numbers", () => {
  const version1 = editConfig('disabled_plugins = ["cri", "zfs"]', "enable-cri", "systemd-cgroup");
  assert.deepEqual(version1, {
    disabled_plugins: ["zfs"],
    plugins: { cri: { containerd: { runtimes: { runc: RUNC } } } },
  });
  const content = `version = 3\noom_score = 0\nratio = 1.0\n[plugins.'io.containerd.cri.v1.runtime']
    containerd.default_runtime_name = "crun"\ncni.bin_dirs = ["/usr/lib/cni"]`;
  assert.match(editContainerdConfig(content, []), /^oom_score = 0\nratio = 1.0$/m);
  assert.deepEqual(editConfig(content, "systemd-cgroup", "registries", "cni-directory").plugins, {
    "io.containerd.cri.v1.runtime": {
      containerd: { default_runtime_name: "crun", runtimes: { crun: RUNC } },
      cni: { bin_dirs: ["/opt/cni/bin", "/usr/lib/cni"] },
    },
    "io.containerd.cri.v1.images": { registry: { config_path: "/etc/containerd/certs.d" } },
  });
});

test("the step fails if the edit has no effect", async () => {
  const requests = [];
  const createHost = (cgroupDriver) => ({
    readFiles: async () => ({ "/config.toml": "version = 2" }),
    setUpHost: async (request) => requests.push(request),
    gatherFacts: async () => ({ runtime: { isRunning: true }, hostProperties: { cgroupDriver } }),
  });
  const step = {
    spec: { name: "w1", address: "192.0.2.21", hostProperties: { cgroupDriver: "systemd" } },
    runOptions: { hostSetup: { containerd: { configPath: "/config.toml", changes: ["systemd-cgroup"] } } },
    files: [],
  };
  const runSetup = (cgroupDriver) => setUpOperatingSystem(createHost(cgroupDriver), step, { logProgress() {} });
  assert.deepEqual(await runSetup("systemd"), { isRunning: true });
  assert.match(requests.at(-1).containerdFiles[0].content, /SystemdCgroup = true/);
  await assert.rejects(runSetup("cgroupfs"), /w1 \(192.0.2.21\): containerd uses the cgroupfs cgroup driver.*imports/);
});
