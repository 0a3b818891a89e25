import assert from "node:assert/strict";
import { test } from "node:test";
import { applyDefaults } from "../../../lib/config/defaults.ts";
import { DEFAULT_HOST_PROPERTIES } from "../../../lib/config/node.ts";
import { renderFirewallRules } from "../../../lib/os/firewall-rules.ts";
import { planFirewall, validateFirewall } from "../../../lib/policy/firewall.ts";

const observeNode = (name, role, address, fields) => ({
  node: { name, role, address, ...fields },
  hostProperties: DEFAULT_HOST_PROPERTIES,
  facts: { os: { firewalls: ["ufw"] } },
  stored: {},
});
const cp1 = observeNode("cp1", "control-plane", "192.0.2.11");
const w1 = observeNode("w1", "worker", "192.0.2.21", { kubeletExtraArgs: { port: "11250" } });
const createInput = (fields, settings) => ({
  config: applyDefaults({ kubernetesVersion: "1.34.3", ...settings }),
  controlPlanes: [cp1],
  workers: [w1],
  stored: { nodes: new Map() },
  ...fields,
});
const findSources = ({ rules }, port) => rules.flatMap(({ ports, sources }) => (ports?.includes(port) ? sources : []));

test("etcd is open only to members, including one that this run removes", () => {
  const nodes = new Map([["cp2", { prepareStep: { spec: { role: "control-plane", address: "192.0.2.12" } } }]]);
  const input = createInput({ stored: { nodes } });
  assert.deepEqual(findSources(planFirewall(input, cp1), 2380), ["192.0.2.11", "192.0.2.12"]);
  const worker = planFirewall(input, w1);
  assert.deepEqual(
    [2380, 6443, 10250].flatMap((port) => findSources(worker, port)),
    [],
  );
  assert.deepEqual(findSources(worker, 11250), ["192.0.2.11", "192.0.2.12", "192.0.2.21", "10.244.0.0/16"]);
});

test("with another network plugin, nodes reach every port of each other", () => {
  const [rule] = planFirewall(createInput({}, { cni: "none" }), w1).rules;
  assert.deepEqual(rule, { chain: "input", sources: ["192.0.2.11", "192.0.2.21"] });
});

test("a node that its peers cannot know of needs nodeSubnets", () => {
  const lateWorker = observeNode("w2", "worker", "192.0.2.22");
  assert.equal(validateFirewall(createInput(), w1), undefined);
  assert.match(validateFirewall(createInput(), lateWorker), /the firewall of cp1 does not accept it.*nodeSubnets/);
  const controlPlanes = [observeNode("cp1", "control-plane", "192.0.2.11", { nodeSubnets: ["192.0.2.0/24"] })];
  assert.equal(validateFirewall(createInput({ controlPlanes, workers: [] }), lateWorker), undefined);
  assert.match(
    validateFirewall(createInput(), observeNode("e1", "etcd", "192.0.2.61")),
    /etcd's clients are not known/,
  );
});

test("firewalld gets each forwarded source subnet as a zone's source", () => {
  const rules = [{ chain: "forward", sources: ["10.244.0.0/16", "fd00::/56"] }];
  const { firewalld } = renderFirewallRules({ names: ["firewalld"], rules });
  assert.deepEqual(firewalld.slice(2), ["source 10.244.0.0/16", "source fd00::/56"]);
});

test("each firewall gets its own syntax, and ufw leaves IP-in-IP to iptables", () => {
  const rules = [
    { chain: "input", sources: ["192.0.2.1/32"], protocol: "tcp", ports: [10250, 179] },
    { chain: "input", sources: ["2001:db8::1"], protocol: "ipip" },
    { chain: "forward", destination: "10.244.0.0/16" },
  ];
  assert.deepEqual(renderFirewallRules({ names: ["ufw", "nftables", "firewalld"], rules }), {
    ufw: ["allow from 192.0.2.1 to any port 179,10250 proto tcp", "route allow to 10.244.0.0/16"],
    iptables: ["ip6tables INPUT -s 2001:db8::1 -p 41"],
    nftables: [
      "input ip saddr 192.0.2.1 tcp dport { 10250, 179 }",
      "input ip6 saddr 2001:db8::1 meta l4proto 41",
      "forward ip daddr 10.244.0.0/16",
    ],
    firewalld: [
      'pulumi-kubeadm-in rule family="ipv4" source address="192.0.2.1" port port="10250" protocol="tcp" accept',
      'pulumi-kubeadm-in rule family="ipv4" source address="192.0.2.1" port port="179" protocol="tcp" accept',
      'pulumi-kubeadm-in rule family="ipv6" source address="2001:db8::1" protocol value="41" accept',
      'pulumi-kubeadm-fw rule family="ipv4" destination address="10.244.0.0/16" accept',
    ],
  });
});
