apiVersion: kubeadm.k8s.io/v1beta3
kind: InitConfiguration
localAPIEndpoint:
  advertiseAddress: 192.0.2.11
  bindPort: 8443
nodeRegistration:
  name: cp-a
  criSocket: unix:///run/crio/crio.sock
  taints: []
bootstrapTokens:
  - token: k3x9qa.7hd0s8e2mfl4w6zc
    ttl: 0s
---
apiVersion: kubeadm.k8s.io/v1beta3
kind: ClusterConfiguration
kubernetesVersion: v1.34.3
networking:
  podSubnet: 10.32.0.0/16
controlPlaneEndpoint: api.example.com:443
etcd:
  local:
    dataDir: /data/etcd
apiServer:
  certSANs:
    - alt.example.com
  extraArgs:
    event-ttl: 2h
    anonymous-auth: "true"
  extraVolumes:
    - name: oidc
      hostPath: /etc/oidc
      mountPath: /etc/oidc
      readOnly: true
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
readOnlyPort: 0
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
conntrack:
  maxPerCore: 0
