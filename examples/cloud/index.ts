// Machines, load balancer and cluster in one stack, on Hetzner Cloud.
import * as hcloud from "@pulumi/hcloud";
import * as pulumi from "@pulumi/pulumi";
import { Cluster, ControlPlaneNode, WorkerNode } from "pulumi-kubeadm";

const config = new pulumi.Config();
const location = "fsn1";
const key = new hcloud.SshKey("key", { publicKey: config.require("sshPublicKey") });
const network = new hcloud.Network("nodes", { ipRange: "172.16.0.0/16" });
const networkId = network.id.apply(Number);
const subnet = new hcloud.NetworkSubnet("nodes", {
  networkId,
  type: "cloud",
  networkZone: "eu-central",
  ipRange: "172.16.0.0/24",
});

const balancer = new hcloud.LoadBalancer("api", { loadBalancerType: "lb11", location });
const loadBalancerId = balancer.id.apply(Number);
new hcloud.LoadBalancerTarget("api", { loadBalancerId, type: "label_selector", labelSelector: "role=control-plane" });
new hcloud.LoadBalancerService("api", {
  loadBalancerId: balancer.id,
  protocol: "tcp",
  listenPort: 6443,
  destinationPort: 6443,
});

const cluster = new Cluster("prod", {
  kubernetesVersion: "1.37.3",
  ssh: { privateKey: config.requireSecret("sshKey") },
  // Users connect through the load balancer. The nodes use their node-local load balancers, on the private network.
  externalEndpoint: balancer.ipv4,
  // The private network does not route pod addresses. With "auto", the first `up` would try plain routes first.
  networking: { overlay: "fou" },
});

function createServer(name: string, address: string, role: string, opts?: pulumi.CustomResourceOptions) {
  const server = new hcloud.Server(
    name,
    {
      serverType: "cx33",
      image: "debian-13",
      location,
      sshKeys: [key.id],
      labels: { role },
      // Without aliasIps, the provider may detach and reattach the network on every `up`.
      networks: [{ networkId, ip: address, aliasIps: [] }],
    },
    { dependsOn: subnet, ...opts },
  );
  return { cluster, address, instanceId: server.id, ssh: { host: server.ipv4Address } };
}

// Protected, so that no edit of the image or the key can replace all of etcd's machines at once.
for (const index of [1, 2, 3])
  new ControlPlaneNode(
    `cp${index}`,
    createServer(`cp${index}`, `172.16.0.1${index}`, "control-plane", { protect: true }),
  );
for (const index of [1, 2]) new WorkerNode(`w${index}`, createServer(`w${index}`, `172.16.0.2${index}`, "worker"));

export const kubeconfig = cluster.kubeconfig;
