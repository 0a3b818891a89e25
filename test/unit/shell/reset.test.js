import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { describe, test } from "node:test";
import { ROUTER_CNI_CONFIG } from "../../../lib/config/paths.ts";
import { createFakeHost, CRICTL, IDENTITY, killAtEachChange, releaseClaim, STATE } from "./fake-host.js";

const KEYS = "/etc/kubernetes/pki/encryption.yaml";

const addClaim = (host, claimId, request) =>
  host.client.addClaim({ clusterId: "c1", claimId, machine: "m2", isAdopting: false, staleClaimIds: [], ...request });
const listClaimIds = async (host) => (await host.client.readState()).claims.map(({ id }) => id);

describe("claims and resets", { concurrency: true }, () => {
  test("only the last claim of the host's own cluster resets it", async (t) => {
    const host = await createFakeHost(t);
    await assert.rejects(addClaim(host, "foreign", { clusterId: "c2" }), /another cluster \(c1\)/);
    await addClaim(host, "second");
    assert.deepEqual(await releaseClaim(host, { claimId: "foreign", clusterId: "c2", shouldIgnoreOtherClaims: true }), {
      kind: "not-reset",
    });
    assert.deepEqual(await releaseClaim(host), { kind: "not-reset" });
    assert.deepEqual(await listClaimIds(host), ["second"]);
    assert.deepEqual(await releaseClaim(host, { claimId: "second" }), { kind: "reset" });
    assert.equal(host.exists(STATE), false);
  });

  test("a stale claim is deleted on request, or ignored", async (t) => {
    const host = await createFakeHost(t);
    await addClaim(host, "second", { staleClaimIds: ["first", "second"] });
    assert.deepEqual(await listClaimIds(host), ["second"]);
    assert.deepEqual(await releaseClaim(host, { shouldIgnoreOtherClaims: true }), { kind: "reset" });
  });

  test("a reset that is killed at any point is finished by a rerun, with the data and its keys set aside", async (t) => {
    const host = await createFakeHost(t);
    host.write("/etc/hosts", "original");
    await host.apply({ [KEYS]: "keys", [`${STATE}/retired-encryption-keys`]: "retired", "/etc/hosts": "managed" });
    host.write("/var/lib/etcd/member/wal/0.wal", "data");
    const etcdDataDirectory = `${host.root}/var/lib/etcd`;
    const killCount = await killAtEachChange(
      host,
      "reset",
      `release_claim first c1 ${etcdDataDirectory} ''`,
      async (index) => {
        await releaseClaim(host, { etcdDataDirectory });
        assert.deepEqual([STATE, KEYS, CRICTL, "/var/lib/etcd/member"].filter(host.exists), [], `kill ${index}`);
        assert.equal(host.read("/etc/hosts"), "original");
        const aside = readdirSync(`${host.root}/var/lib`).find((name) => host.exists(`/var/lib/${name}/member`));
        const savedFiles = ["member/wal/0.wal", "encryption.yaml", "retired-encryption-keys"];
        assert.deepEqual(
          savedFiles.map((path) => host.read(`/var/lib/${aside}/${path}`)),
          ["data", "keys", "retired"],
        );
      },
    );
    assert.ok(killCount >= 10);
  });

  test("a failing tool stops the reset, and is not taken for no sandboxes or no mounts", async (t) => {
    const host = await createFakeHost(t);
    host.write("/var/lib/kubelet/pods/volume/file", "data");
    host.fakeTool(CRICTL, "echo unavailable >&2; exit 1");
    await assert.rejects(releaseClaim(host), /cannot list the pods: unavailable/);
    assert.equal((await host.client.readState()).isResetIncomplete, true);
    host.fakeTool(CRICTL, "echo running");
    await assert.rejects(releaseClaim(host), /some containers cannot be stopped/);
    host.fakeTool(CRICTL);
    host.fakeTool("findmnt", "exit 127");
    await assert.rejects(releaseClaim(host), { exitStatus: 127 });
    host.fakeTool("findmnt", "echo $root/var/lib/kubelet/pods/volume");
    await assert.rejects(releaseClaim(host), /still mounted/);
    assert.equal(host.read("/var/lib/kubelet/pods/volume/file"), "data");
    await host.client.beginReconcile(IDENTITY, false);
    assert.equal((await host.client.readState()).isResetIncomplete, false);
  });

  test("a format 1 host without crictl is stopped and reset through its own script", async (t) => {
    const host = await createFakeHost(t);
    host.remove("/opt/pulumi-kubeadm");
    host.write(
      "/opt/pulumi-kubeadm/scripts/cri.sh",
      `sandboxes() { cat ${host.root}/sandbox; }; running_in() { echo container; }; containers() { echo container; }
      pod_pid() { echo 42; }; stop_container() { echo "stop $1" >>${host.root}/calls; }; remove_sandbox() { : >${host.root}/sandbox; }`,
    );
    host.write("/sandbox", "a\n");
    assert.equal(await host.client.findPodPid("etcd"), 42);
    await host.client.stopNode(["etcd"]);
    assert.deepEqual([host.listCalls().includes("stop container"), host.read("/sandbox")], [true, ""]);
    host.write("/sandbox", "b\n");
    assert.deepEqual([await releaseClaim(host), host.read("/sandbox")], [{ kind: "reset" }, ""]);
  });

  test("releasing pod addresses stops only kube-router and the sandboxes that have one", async (t) => {
    const host = await createFakeHost(t);
    const listRemovedIds = () => host.listCalls().flatMap((call) => /rmp --force (.*)/.exec(call)?.[1] ?? []);
    host.fakeTool(
      CRICTL,
      "case $* in *k8s-app=kube-router) echo router ;; *\" pods --quiet\") echo etcd$'\\n'web ;; esac",
    );
    host.write("/var/lib/cni/networks/pods/10.244.1.3", "web\r\neth0");
    await host.client.releasePodAddresses();
    assert.deepEqual(listRemovedIds(), []);
    host.write(ROUTER_CNI_CONFIG, "{}");
    await host.client.releasePodAddresses();
    assert.deepEqual([listRemovedIds(), host.exists(ROUTER_CNI_CONFIG)], [["router", "web"], false]);
  });

  test("disposal releases the lock, and a lost lock fails later calls", async (t) => {
    const host = await createFakeHost(t);
    const isLocked = async () =>
      (await host.run("common", 'flock --nonblock "$STATE_DIR/step.lock" true || echo locked')) !== "";
    {
      await using _lock = await host.client.acquireLock();
      assert.equal(await isLocked(), true);
    }
    assert.equal(await isLocked(), false);

    host.fakeTool("flock", "echo $PPID >$root/holder");
    await using _lock = await host.client.acquireLock();
    await host.run("common", `kill -KILL ${host.read("/holder")}`);
    await assert.rejects(async () => {
      for (let attempt = 0; attempt < 100; attempt++) await host.client.markInitialized();
    }, /the lock was lost/);
  });
});
