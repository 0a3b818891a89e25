import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { HOST_CONFIGURATION_PATHS as PATHS } from "../../../lib/config/host-configuration.ts";
import { createFakeHost, releaseClaim } from "./fake-host.js";

const SWAPPINESS = "/proc/sys/vm/swappiness";
const VLAN_FILTER = "/proc/sys/net/ipv4/conf/eth0.100/rp_filter";

describe("host configuration", { concurrency: true }, () => {
  test("a sysctl is set, reported when it drifts, and restored when it is removed or the host is reset", async (t) => {
    const host = await createFakeHost(t);
    host.write(SWAPPINESS, "60\n");
    host.write(VLAN_FILTER, "2\n");
    await host.apply({ [PATHS.sysctls]: "vm.swappiness=1\nnet.ipv4.conf.eth0/100.rp_filter=0\n" });
    assert.deepEqual([SWAPPINESS, VLAN_FILTER].map(host.read), ["1\n", "0\n"]);
    host.write(SWAPPINESS, "5\n");
    assert.deepEqual((await host.client.readState()).configurationDrift, ["the sysctl vm.swappiness is 5 on the host"]);
    await host.apply({ [PATHS.sysctls]: "vm.swappiness=2\n" });
    assert.deepEqual([SWAPPINESS, VLAN_FILTER].map(host.read), ["2\n", "2\n"]);
    await releaseClaim(host);
    assert.deepEqual([host.read(SWAPPINESS), host.exists(PATHS.sysctls)], ["60\n", false]);
  });

  test("setupCommand runs once for each text, and a failing one changes no file", async (t) => {
    const host = await createFakeHost(t);
    const command = `echo "$NODE_NAME $(umask)" >>${host.root}/log`;
    await host.apply({ [PATHS.setupCommand]: command });
    await assert.rejects(
      host.apply({ [PATHS.setupCommand]: "echo no disk; exit 3" }),
      /setupCommand failed with status 3[^]*no disk/,
    );
    assert.equal(host.read(PATHS.setupCommand), command);
    await host.apply({ [PATHS.setupCommand]: command });
    assert.equal(host.read("/log"), "n1 0022\n");
  });

  test("only packages that nothing provides are installed", async (t) => {
    const host = await createFakeHost(t, { shouldBeginReconcile: false });
    host.fakeTool("dpkg-query", "echo 'installed mawk awk, libc (= 1)'; echo 'config-files tree '");
    host.fakeTool("rpm", "exit 1");
    host.fakeTool("apt-get");
    await host.client.setUpHost({ packages: ["awk", "tree", "mawk"] });
    assert.match(host.read("/calls"), /^apt-get install .*--no-remove .*=true tree$/m);
  });

  test("zypper may skip a repository, and may not lack a package", async (t) => {
    const host = await createFakeHost(t, { shouldBeginReconcile: false });
    host.fakeTool("rpm", "exit 1");
    function install(status) {
      host.fakeTool("zypper", `exit ${status}`);
      return host.run("packages", "find_package_manager() { echo zypper; }; install_packages tree");
    }
    await install(106);
    assert.match(host.read("/calls"), /^zypper --non-interactive install .* tree$/m);
    await assert.rejects(install(104), /installing tree with zypper failed with status 104/);
  });

  test("a join script installs the packages of the host's own kernel", async (t) => {
    const host = await createFakeHost(t, { shouldBeginReconcile: false });
    host.fakeTool("rpm", "exit 1");
    host.fakeTool("dnf");
    host.fakeTool("uname", "echo 5.14.0-362.8.1.el9_3.x86_64");
    await host.run(
      "join",
      `find_package_manager() { echo dnf; }
      install_missing_tools dnf .el8 absent old; install_missing_tools zypper '' absent other
      install_missing_tools dnf '' absent new bash present`,
    );
    assert.deepEqual(host.read("/calls").match(/^dnf .*/gm), [
      "dnf install --assumeyes --setopt=install_weak_deps=False new",
    ]);
  });

  test("a source that the user has in a firewalld zone is neither moved nor removed", async (t) => {
    const host = await createFakeHost(t);
    host.fakeTool(
      "firewall-cmd",
      `case "$*" in *zone-of-source?fd00*) echo trusted ;; *zone-of-source*) exit 2 ;; *default-zone) echo public ;; esac`,
    );
    host.fakeTool("firewall-offline-cmd");
    await host.client.setUpHost({ firewallRules: { firewalld: ["source 10.244.0.0/16", "source fd00::/56"] } });
    await releaseClaim(host);
    assert.deepEqual(host.read("/calls").match(/^.*--(add|remove)-source.*/gm), [
      "firewall-cmd --permanent --zone public --add-source 10.244.0.0/16",
      "firewall-cmd --zone public --add-source 10.244.0.0/16",
      "firewall-offline-cmd --zone public --remove-source 10.244.0.0/16",
    ]);
  });

  test("a host that was prepared and never joined is restored", async (t) => {
    const host = await createFakeHost(t, { shouldBeginReconcile: false });
    const configPath = "/etc/containerd/config.toml";
    host.write(configPath, "original");
    await host.client.addClaim({
      clusterId: "c1",
      claimId: "first",
      machine: "m1",
      isAdopting: false,
      staleClaimIds: [],
    });
    await host.client.setUpHost({
      swapUnits: ["dev-zram0.swap"],
      containerdFiles: host.toFiles({ [configPath]: "edited" }),
    });
    await releaseClaim(host, { claimId: "other" });
    assert.equal(host.read(configPath), "edited");
    await releaseClaim(host);
    assert.equal(host.read(configPath), "original");
    assert.ok(host.listCalls().includes("systemctl unmask --quiet dev-zram0.swap"));
  });

  test("a reset clears each root directory that the kubelet has had, and keeps other files there", async (t) => {
    const host = await createFakeHost(t);
    const flagsPath = "/var/lib/kubelet/kubeadm-flags.env";
    await host.apply({ [flagsPath]: 'KUBELET_KUBEADM_ARGS="\\"--root-dir=/data/old k8s\\" --v=2"\n' });
    await host.apply({ [flagsPath]: 'KUBELET_KUBEADM_ARGS="--root-dir=/data/new"\n' });
    const paths = ["/data/old k8s/pods/a/token", "/data/new/pods/b/token", "/data/new/user-file"];
    for (const path of paths) host.write(path, "");
    host.fakeTool("findmnt", "echo $root/data/new/pods/b");
    await assert.rejects(releaseClaim(host), /still mounted/);
    host.fakeTool("findmnt");
    await releaseClaim(host);
    assert.deepEqual(paths.filter(host.exists), ["/data/new/user-file"]);
  });
});
