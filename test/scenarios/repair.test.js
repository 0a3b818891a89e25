import assert from "node:assert/strict";
import { test } from "node:test";
import { assertMembers, getProcessIds, listRestartsDuring } from "../lab/checks.js";
import { waitUntil, sleep, runOnHost } from "../lab/lab.js";
import { setUpScenario } from "../lab/scenario.js";
import { runWhileWriting } from "../lab/writer.js";
import { powerOff, runWithFault } from "../lab/ssh-faults.js";

const HOSTS = ["cp1", "cp2", "cp3", "w1"];
const MANIFESTS = "/etc/kubernetes/manifests";
const stack = setUpScenario(HOSTS);
const upWhileWriting = () => runWhileWriting(stack, { host: "w1" }, () => stack.up());

test("manual edits are shown and repaired, and a change of formatting restarts nothing", async () => {
  await runOnHost("cp1", `echo '# a note' >>${MANIFESTS}/kube-apiserver.yaml`);
  await runOnHost("cp2", `sed -i '/^    - kube-scheduler$/a\\    - --v=3' ${MANIFESTS}/kube-scheduler.yaml`);
  await runOnHost(
    "w1",
    `rm /etc/kubernetes/haproxy/haproxy.cfg; echo '{"apiVersion":"v1","kind":"Pod","metadata":{"name":"foreign"}}' >${MANIFESTS}/foreign.json`,
  );
  const preview = await stack.preview();
  assert.match(preview, /kube-scheduler.yaml was edited on the host[^]*--v: 3 => \(none\)/);
  assert.match(preview, /haproxy.cfg was deleted on the host/);
  const restarted = await listRestartsDuring(HOSTS, upWhileWriting);
  assert.deepEqual(
    restarted.filter((name) => name !== "cp2 kube-scheduler"),
    [],
  );
  assert.doesNotMatch(
    await runOnHost("cp2", "cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\\0' ' '"),
    /kube-scheduler --v=3/,
  );
  await runOnHost("w1", `test -s /etc/kubernetes/haproxy/haproxy.cfg && rm ${MANIFESTS}/foreign.json`);
  await stack.assertNoChanges();
});

test("a bad flag is rolled back with its log line, and touches no other host", async (t) => {
  const restarted = await listRestartsDuring(HOSTS.slice(1), async () => {
    const { writeErrors, result } = await runWhileWriting(stack, { host: "w1" }, () =>
      stack.upExpectingFailure({ apiServer: { extraArgs: { "no-such-flag": "1" } } }),
    );
    assert.match(
      result.output,
      /cp1 \(10.77.0.11\): kube-apiserver keeps exiting[^]*unknown flag: --no-such-flag[^]*rolled back on this host, and it is healthy again/,
    );
    assert.deepEqual(writeErrors, []);
    t.diagnostic(`failed and rolled back after ${result.elapsedSeconds.toFixed(0)} s`);
  });
  assert.deepEqual(restarted, []);
});

test("reverting the edit gives a clean up", async () => {
  const restarted = await listRestartsDuring(HOSTS, upWhileWriting);
  // A leader that was cut off from its own API server for too long has exited, and may not be back yet.
  assert.deepEqual(
    restarted.filter((name) => !/^cp1 kube-(controller|scheduler)$/.test(name)),
    [],
  );
  await stack.assertNoChanges();
});

test("an API server that gives up its first check of Service addresses is started again at once", async () => {
  // As when it loses a race with another server, the address that it tries to create is rejected.
  const renderPolicy = (kind, spec) => ({
    apiVersion: "admissionregistration.k8s.io/v1",
    kind,
    metadata: { name: "refuse" },
    spec,
  });
  const rule = {
    apiGroups: ["networking.k8s.io"],
    apiVersions: ["*"],
    operations: ["CREATE"],
    resources: ["ipaddresses"],
  };
  await stack.apply(
    renderPolicy("ValidatingAdmissionPolicy", {
      matchConstraints: { resourceRules: [rule] },
      validations: [{ expression: "false" }],
    }),
    renderPolicy("ValidatingAdmissionPolicyBinding", { policyName: "refuse", validationActions: ["Deny"] }),
  );
  await waitUntil(() =>
    assert.rejects(stack.kubectl("create", "service", "clusterip", `s${Date.now()}`, "--tcp=80"), /refuse/),
  );
  await sleep(2000); // for the other API servers
  await stack.kubectl("delete", "ipaddress", "10.96.0.10");
  // The old server logs the same line when it stops, and the kubelet would recreate its log if it were deleted.
  const directories = "/var/log/pods/kube-system_kube-apiserver-*";
  await runOnHost("cp1", `ls -d ${directories} >/run/old-pods`);
  const logs = `$(ls -d ${directories} | grep -vFf /run/old-pods)/*/*.log`;
  const up = stack.up({ apiServer: { extraArgs: { "max-requests-inflight": "800" } } });
  await waitUntil(() => runOnHost("cp1", `grep -q 'Shutting down ipallocator-repair-controller' ${logs}`));
  await stack.kubectl("delete", "validatingadmissionpolicybinding", "refuse", "--server=https://10.77.0.12:6443");
  await up;
  assert.equal(await runOnHost("cp1", `basename -a ${logs} | xargs`), "0.log 1.log");
  assert.doesNotMatch(await runOnHost("cp1", `cat ${logs}`), /PostStartHook .* failed/);
});

test("a secret that a failing component repeats in its log is redacted", async () => {
  stack.code.before = 'args.scheduler = { extraArgs: { v: pulumi.secret("needle-in-flag") } };';
  const { output } = await stack.upExpectingFailure().finally(() => (stack.code = {}));
  assert.match(output, /invalid argument "\[secret\]"/);
  assert.doesNotMatch(output, /needle/);
  await upWhileWriting();
});

test("an upgrade's preview says what will happen to each node", async (t) => {
  const preview = await stack.preview({ kubernetesVersion: "1.34.3" });
  assert.match(
    preview,
    /cp1, cp2, cp3 will be drained, and restart etcd[^]*etcd.yaml: image: \S+:3.5.33-0 => \S+:3.6.14-0/,
  );
  assert.match(preview, /w1 will be drained, and restart kubelet\n +kubelet: 1.34.3/);
  t.diagnostic(preview.split("Diagnostics:")[1]);
});

test("the renewal timer does not restart etcd while that would lose quorum", async () => {
  // The certificate is re-signed to be in the last third of its lifetime. The time slot is about a day, and the present
  // is in its first quarter, so the window is open and the expiry is too distant to override the quorum check.
  await runOnHost(
    "cp1",
    `cd /etc/kubernetes/pki/etcd
    openssl x509 -in server.crt -CA ca.crt -CAkey ca.key -out /run/due.crt \\
      -not_before $(date -ud '-300 days' +%Y%m%d%H%M%SZ) -not_after $(date -ud '+30 days' +%Y%m%d%H%M%SZ)
    cat /run/due.crt >server.crt
    printf '%s\\n' LIFETIME=157680000 TURN=0 TURNS=1 TURN_SECONDS=$(($(date +%s) / 20000)) >/run/renew.env
    mkdir -p /run/systemd/system/pulumi-kubeadm-renew.service.d
    printf '[Service]\\nEnvironmentFile=/run/renew.env\\n' >/run/systemd/system/pulumi-kubeadm-renew.service.d/due.conf
    systemctl stop pulumi-kubeadm-renew.timer
    systemctl daemon-reload`,
  );
  // The unit may report a postponed renewal as a failure.
  const runRenewal = () =>
    runOnHost("cp1", "systemctl reset-failed; systemctl start pulumi-kubeadm-renew.service; true");
  const { etcd: processId } = await getProcessIds("cp1");
  await runWithFault(powerOff, "cp3", runRenewal);
  assert.equal((await getProcessIds("cp1")).etcd, processId);
  await waitUntil(async () => {
    await runRenewal();
    await runOnHost("cp1", "openssl x509 -noout -checkend 63072000 -in /etc/kubernetes/pki/etcd/server.crt");
  });
  assert.notEqual((await getProcessIds("cp1")).etcd, processId);
  await assertMembers(HOSTS.slice(0, 3));
});
