// The configurations that kubeadm and the library both render. Most use ECDSA keys, which are fast to generate.
const toArgList = (flags) => Object.entries(flags).map(([name, value]) => ({ name, value }));
const createLocalEndpoint = (advertiseAddress, bindPort) => ({ localAPIEndpoint: { advertiseAddress, bindPort } });
const createVolume = (name, path, fields) => ({ name, hostPath: path, mountPath: path, ...fields });

const CONFIGURATIONS = {
  "the defaults": { cluster: { encryptionAlgorithm: undefined, networking: undefined } },
  "a load balancer, a port and more names": {
    init: { ...createLocalEndpoint("192.0.2.11", 8443), nodeRegistration: { name: "NUC-1.Example.com" } },
    cluster: {
      clusterName: "prod",
      controlPlaneEndpoint: "api.example.com:443",
      apiServer: { certSANs: ["Alt.Example.com", "*.api.example.com", "198.51.100.7", "2001:db8::7", "192.0.2.11"] },
    },
  },
  "an endpoint with no port, and other networks": {
    init: createLocalEndpoint("192.0.2.11", 7000),
    cluster: {
      controlPlaneEndpoint: "192.0.2.100",
      networking: { podSubnet: "172.20.0.0/14", serviceSubnet: "100.64.8.0/22", dnsDomain: "corp.internal" },
    },
  },
  "IPv6 alone": {
    init: createLocalEndpoint("2001:db8::11"),
    cluster: {
      controlPlaneEndpoint: "[2001:db8::100]:6443",
      networking: { podSubnet: "fd00:10::/56", serviceSubnet: "fd00:20::/112" },
    },
  },
  "dual stack with node masks": {
    cluster: {
      networking: { podSubnet: "10.244.0.0/16,fd00:10::/64", serviceSubnet: "10.96.0.0/16,fd00:20::/112" },
      controllerManager: {
        extraArgs: toArgList({ "node-cidr-mask-size-ipv4": "25", "node-cidr-mask-size-ipv6": "80" }),
      },
    },
  },
  "flags that add to and replace the defaults": {
    cluster: {
      apiServer: {
        extraArgs: [
          ...toArgList({ "enable-admission-plugins": "AlwaysPullImages", "authorization-mode": "Node,RBAC,Webhook" }),
          ...toArgList({
            "service-account-issuer": "https://b.example.com",
            profiling: "true",
            "oidc-groups-prefix": "",
          }),
          ...toArgList({ "service-account-issuer": "https://a.example.com", "oidc-username-prefix": `"é" $(id) 100%` }),
        ],
      },
      controllerManager: {
        extraArgs: toArgList({
          "bind-address": "0.0.0.0",
          "secure-port": "11257",
          "flex-volume-plugin-dir": "/opt/flex",
        }),
      },
      scheduler: { extraArgs: toArgList({ "bind-address": "192.0.2.11", "leader-elect": "false", v: "4" }) },
    },
  },
  "structured authorization": {
    cluster: {
      apiServer: {
        extraArgs: toArgList({ "authorization-config": "/etc/authz/config.yaml", "bind-address": "192.0.2.11" }),
        extraVolumes: [createVolume("authz", "/etc/authz", { readOnly: true })],
      },
    },
  },
  "volumes, variables and the host's CA directories": {
    caDirectories: ["/etc/ca-certificates", "/etc/pki/ca-trust", "/etc/pki/tls/certs", "/usr/share/ca-certificates"],
    cluster: {
      apiServer: {
        extraVolumes: [
          createVolume("logs", "/var/log/api", { pathType: "DirectoryOrCreate" }),
          { name: "ca-certs", hostPath: "/srv/certs", mountPath: "/etc/ssl/certs", readOnly: true },
        ],
        extraEnvs: [{ name: "GOGC", value: "50" }],
      },
      controllerManager: {
        extraVolumes: [createVolume("cloud", "/etc/cloud.conf", { readOnly: true, pathType: "File" })],
        extraEnvs: [{ name: "POD", valueFrom: { fieldRef: { fieldPath: "metadata.name" } } }],
      },
      scheduler: { extraEnvs: toArgList({ ZONE: "no", AREA: "0644" }) },
    },
  },
  "a tuned local etcd": {
    cluster: {
      etcd: {
        local: {
          dataDir: "/data/etcd",
          serverCertSANs: ["etcd.example.com", "198.51.100.8"],
          peerCertSANs: ["peer.example.com"],
          extraArgs: toArgList({ "listen-metrics-urls": "http://192.0.2.11:2382", "snapshot-count": "5000" }),
          extraEnvs: toArgList({ GOMAXPROCS: "2" }),
        },
      },
    },
  },
  "an external etcd": {
    cluster: {
      etcd: {
        external: {
          endpoints: ["https://192.0.2.31:2379", "https://192.0.2.32:2379"],
          caFile: "/etc/etcd/ca.pem",
          certFile: "/srv/client/etcd.pem",
          keyFile: "/etc/etcd/private/etcd-key.pem",
        },
      },
    },
  },
  "an external etcd without TLS": { cluster: { etcd: { external: { endpoints: ["http://192.0.2.31:2379"] } } } },
  "other images": {
    init: { nodeRegistration: { name: "cp1", imagePullPolicy: "Never" } },
    cluster: {
      imageRepository: "registry.example.com:5000/k8s",
      etcd: { local: { imageRepository: "registry.example.com/etcd-io", imageTag: "3.5.30-0" } },
    },
  },
  "other lifetimes and a longer timeout": {
    init: { timeouts: { controlPlaneComponentHealthCheck: "7m" } },
    cluster: { certificateValidityPeriod: "720h", caCertificateValidityPeriod: "438000h" },
  },
  "patches of every type": {
    patches: {
      "kube-apiserver.yaml": `metadata: {annotations: {owner: platform}}
spec:
  containers:
    - name: kube-apiserver
      resources: {limits: {memory: 2Gi}}
      volumeMounts: [{name: scratch, mountPath: /scratch}, {mountPath: /etc/ssl/certs, $patch: delete}]
      livenessProbe: {failureThreshold: 20}
    - {name: sidecar, image: example.com/sidecar, resources: {requests: {cpu: 10m}}}
  volumes: [{name: scratch, emptyDir: {}}, {name: ca-certs, $patch: delete}]
---
metadata: {labels: {second: document}}
`,
      "kube-scheduler0+merge.json": '{"spec": {"priority": null, "dnsPolicy": "Default"}}',
      "kube-scheduler1+merge.yaml": "spec: {dnsPolicy: None}",
      "etcd+json.yaml": "- {op: add, path: /spec/containers/0/command/-, value: --log-level=warn}",
    },
  },
};

/** A configuration's documents, merged over the fields that all configurations share. */
function renderDocuments({ init, cluster }, version, patches) {
  const apiVersion = "kubeadm.k8s.io/v1beta4";
  return {
    init: {
      apiVersion,
      kind: "InitConfiguration",
      ...createLocalEndpoint("192.0.2.11"),
      nodeRegistration: { name: "cp1" },
      ...(patches && { patches: { directory: patches } }),
      ...init,
    },
    cluster: {
      apiVersion,
      kind: "ClusterConfiguration",
      kubernetesVersion: `v${version}`,
      encryptionAlgorithm: "ECDSA-P256",
      networking: { podSubnet: "10.32.0.0/16" },
      ...cluster,
    },
  };
}

export { CONFIGURATIONS, renderDocuments };
