import assert from "node:assert/strict";
import { createServer } from "node:http";
import { describe, test } from "node:test";
import { renderApplyPlan } from "../../../lib/host/apply-files.ts";
import { RollbackError } from "../../../lib/host/errors.ts";
import { quoteShellArg } from "../../../lib/host/scripts.ts";
import { findClosedPort, listenOnLoopback } from "../host/ssh-server.js";
import { createFakeHost, CRICTL, KUBELET_PID, renderProcessStat, STATE } from "./fake-host.js";

const CONFIG = "/var/lib/kubelet/config.yaml";
const healthCheck = { pods: [], timeoutSeconds: 30, rollBackOnFailure: true };

/** The process started 1 s ago. During each sleep, it is replaced if the kubelet's configuration is "bad". */
function fakeCrashLoop(host, pid) {
  host.write(`/proc/${pid}/stat`, renderProcessStat(9900));
  host.remove("/usr/local/sbin/sleep");
  const replaceProcess = `echo "${renderProcessStat("$((9900 + $(wc -l <$root/calls)))")}" >$root/proc/${pid}/stat`;
  host.fakeTool("sleep", `if grep -q bad $root${CONFIG}; then ${replaceProcess}; fi`);
}

/** A virtual clock: each sleep takes one second. */
const VIRTUAL_CLOCK = "unset SECONDS; SECONDS=0; sleep() { SECONDS=$((SECONDS + 1)); }";

describe("health checks", { concurrency: true }, () => {
  test("a kubelet that answers and then exits is rolled back, with its checkpoint deleted both times", async (t) => {
    const host = await createFakeHost(t);
    await host.apply({ [CONFIG]: "good" });
    fakeCrashLoop(host, KUBELET_PID);
    const checkpoint = "/var/lib/kubelet/cpu_manager_state";
    host.write(checkpoint, "previous\n");
    const startKubelet = `cat $root${CONFIG} >>$root${checkpoint}; cat $root${checkpoint} >>$root/checkpoints`;
    host.fakeTool(
      "systemctl",
      `case "$*" in "start kubelet") ${startKubelet} ;; *MainPID*) echo ${KUBELET_PID} ;; *NRestarts*) echo 0 ;; esac`,
    );
    const [file] = host.toFiles({ [CONFIG]: "bad" });
    const request = {
      changedFiles: [file],
      removedPaths: [],
      managedPaths: [file.path],
      restartTargets: ["kubelet"],
      healthCheck,
    };
    const plan = renderApplyPlan(request, [host.root + checkpoint]);
    await assert.rejects(host.run("apply-files", `apply_files ${quoteShellArg(plan)} 600 ${file.path} bad`), {
      exitStatus: 100,
      detail: /the kubelet answers its health check, but keeps exiting/,
    });
    assert.deepEqual([host.read(CONFIG), host.read("/checkpoints")], ["good", "badgood"]);
  });

  test("a pod that answers and then exits is a RollbackError, which tells whether the host recovered", async (t) => {
    const host = await createFakeHost(t);
    await host.apply({ [CONFIG]: "good" });
    host.fakeTool(CRICTL, 'case "$*" in *" ps "*running*) echo container ;; *" inspect "*) echo 200 ;; esac');
    fakeCrashLoop(host, 200);
    const options = { restartTargets: ["kube-vip"], healthCheck: { ...healthCheck, pods: ["kube-vip"] } };
    const isRollback = (isHostHealthy) => (error) =>
      error instanceof RollbackError && error.isHostHealthy === isHostHealthy;
    await assert.rejects(host.apply({ [CONFIG]: "bad", "/etc/added": "a" }, options), isRollback(true));
    assert.deepEqual([host.read(CONFIG), host.exists("/etc/added")], ["good", false]);
    host.write(CONFIG, "bad already");
    await assert.rejects(host.apply({ [CONFIG]: "bad" }, options), isRollback(false));
  });

  test("the uptime windows of components overlap", async (t) => {
    const host = await createFakeHost(t);
    host.fakeTool(CRICTL, 'case "$*" in *" ps "*running*) echo container ;; *" inspect "*) echo 200 ;; esac');
    host.write(`/proc/${KUBELET_PID}/stat`, renderProcessStat(9700));
    host.write("/proc/200/stat", renderProcessStat(9750));
    assert.equal(await host.run("health", 'sleep() { echo "$1"; }; wait_for_healthy 10 etcd kube-vip'), "1.50\n");
  });

  test("a pod that cannot be stopped fails the change, and its manifest returns", async (t) => {
    const host = await createFakeHost(t);
    const manifest = "/etc/kubernetes/manifests/kube-scheduler.yaml";
    await host.apply({ [manifest]: "previous" });
    host.fakeTool(CRICTL, 'case "$*" in *" pods "*) echo sandbox ;; *" rmp "*) echo "device busy" >&2; exit 1 ;; esac');
    await assert.rejects(host.apply({ [manifest]: "next" }, { restartTargets: ["kube-scheduler"] }), /device busy/);
    assert.equal(host.read(manifest), "previous");
    await assert.rejects(host.client.stopNode(["kube-scheduler", "etcd"]), /device busy/);
  });

  test("a failed wait reports the last HTTP status, for either address family", async (t) => {
    const host = await createFakeHost(t);
    host.remove("/usr/local/sbin/curl");
    const server = createServer((request, response) => response.writeHead(request.url === "/livez" ? 200 : 401).end());
    const port = await listenOnLoopback(t, server);
    for (const address of ["127.0.0.1", "[::ffff:127.0.0.1]"]) {
      const wait = (path) =>
        host.run("health", `${VIRTUAL_CLOCK}; wait_for_pod etcd 1 'http://${address}:${port}${path}'`);
      await wait("/livez");
      await assert.rejects(wait("/readyz"), /etcd is not healthy after 1 s \(.*HTTP status 401\)/);
    }
  });

  test("a new host's container may exit twice and still start, but not three times", async (t) => {
    const host = await createFakeHost(t);
    const wait = (exitedIds) => {
      const runtime = `list_containers() { if [[ $2 == exited ]]; then echo ${exitedIds}; elif ((SECONDS > 3)); then echo new; fi; }`;
      return host.run("health", `${VIRTUAL_CLOCK}; ${runtime}; wait_for_pod haproxy 60`);
    };
    await wait("a b");
    await assert.rejects(wait("a b c"), /haproxy keeps exiting/);
  });

  test("the load balancer is healthy only while its port is open", async (t) => {
    const host = await createFakeHost(t);
    host.write(`${STATE}/health`, `haproxy tcp://127.0.0.1:${await listenOnLoopback(t, createServer())}\n`);
    assert.deepEqual((await host.client.readState()).unhealthyComponents, []);
    host.write(`${STATE}/health`, `haproxy tcp://127.0.0.1:${await findClosedPort()}\n`);
    assert.deepEqual((await host.client.readState()).unhealthyComponents, ["haproxy"]);
    await assert.rejects(host.run("health", `${VIRTUAL_CLOCK}; wait_for_components 1`), /haproxy is not healthy/);
  });

  test("a failing runtime or a PID of 0 is never taken for an answer", async (t) => {
    const host = await createFakeHost(t);
    assert.equal(await host.client.findPodPid("etcd"), undefined);
    host.fakeTool(CRICTL, 'case "$*" in *" ps "*) echo container ;; *) echo 0 ;; esac');
    assert.equal(await host.client.findPodPid("etcd"), undefined);
    host.fakeTool(CRICTL, "echo unavailable >&2; exit 1");
    await assert.rejects(host.client.findPodPid("etcd"), /unavailable/);
  });
});
