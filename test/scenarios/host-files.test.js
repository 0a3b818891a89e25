// The files that the library installs on a bare host whose /opt is a symbolic link, as on Fedora CoreOS.
import assert from "node:assert/strict";
import { test } from "node:test";
import { listRestartsDuring } from "../lab/checks.js";
import { runOnHost } from "../lab/lab.js";
import { setUpScenario } from "../lab/scenario.js";

const SCRIPT_PATH = "/opt/pulumi-kubeadm/scripts/renew.sh";
const stack = setUpScenario(
  ["cp1"],
  {},
  {
    shouldDeploy: false,
    kind: "bare-trixie",
    labOptions: ["--locked"],
    async initialize(stack) {
      await runOnHost("cp1", "rmdir /opt && mkdir /var/opt-target && ln -s /var/opt-target /opt");
      await stack.up();
    },
  },
);

test("a second up keeps the runtime that the library installed", async () => {
  await stack.assertNoChanges();
  await stack.up();
  await runOnHost("cp1", "test -L /opt && systemctl cat containerd && test -s /etc/containerd/config.toml");
});

test("up replaces an outdated script on a host that has no other change, and restarts nothing", async () => {
  const currentScript = await runOnHost("cp1", `cat ${SCRIPT_PATH} && echo '# outdated' >>${SCRIPT_PATH}`);
  assert.deepEqual(await listRestartsDuring(["cp1"], () => stack.up()), []);
  assert.equal(await runOnHost("cp1", `cat ${SCRIPT_PATH}`), currentScript);
});
