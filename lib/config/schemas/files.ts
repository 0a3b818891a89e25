import * as paths from "../paths.ts";
import { HOST_CONFIGURATION_PATHS } from "../host-configuration.ts";
import type { FileSettings } from "../types/index.ts";
import { arraySchema, requirePattern, addRules, createObjectSchema, stringSchema } from "./build.ts";
import { requireAbsolutePath, requireNormalizedPath } from "./scalars.ts";

const MAX_FILE_BYTES = 96 * 1024;

const KEY_PAIR_NAMES = [
  "ca",
  "ca-signer",
  "apiserver",
  "apiserver-kubelet-client",
  "apiserver-etcd-client",
  "front-proxy-ca",
  "front-proxy-client",
  "etcd/ca",
  "etcd/server",
  "etcd/peer",
  "etcd/healthcheck-client",
  "external-etcd/ca",
  "external-etcd/client",
];

const MANAGED_FILES = [
  ...KEY_PAIR_NAMES.flatMap((name) => [`${name}.crt`, `${name}.key`]).map(paths.getPkiPath),
  ...["sa.key", "sa.pub"].map(paths.getPkiPath),
  ...["admin", "super-admin", "controller-manager", "scheduler", "kubelet", "bootstrap-kubelet"].map(
    paths.getKubeconfigPath,
  ),
  ...["apiserver/audit-policy", "apiserver/authentication", "apiserver/admission", "scheduler/config"].map(
    (name) => `${paths.KUBERNETES_DIR}/${name}.yaml`,
  ),
  ...["kubelet.service", "kubelet.service.d/10-kubeadm.conf", "containerd.service"].map(
    (name) => `${paths.UNITS_DIR}/${name}`,
  ),
  ...["kubelet", "kubectl", "containerd", "containerd-shim-runc-v2", "ctr", "runc", "crictl"].map(
    (name) => `/usr/local/bin/${name}`,
  ),
  `${paths.KUBELET_DIR}/instance-config.yaml`,
  "/etc/containerd/config.toml",
  paths.ENCRYPTION_CONFIG,
  paths.KUBELET_CONFIG,
  paths.KUBELET_FLAGS,
  paths.LOAD_BALANCER_CONFIG,
  paths.SYSCTL_CONFIG,
  ...Object.values(HOST_CONFIGURATION_PATHS),
];

const MANAGED_PREFIXES = [
  `${paths.BINARIES_DIR}/`,
  `${paths.STATE_DIR}/`,
  `${paths.KUBELET_DIR}/pki/`,
  `${paths.UNITS_DIR}/pulumi-kubeadm-`,
];

const isManaged = (path: string): boolean =>
  MANAGED_FILES.some((file) => `${file}/`.startsWith(`${path}/`)) ||
  MANAGED_PREFIXES.some((prefix) => `${path}/`.startsWith(prefix));

const fileSchema = createObjectSchema<FileSettings>(
  {
    path: stringSchema(
      requireAbsolutePath,
      requireNormalizedPath,
      (path) => /[=\\]/.test(path) && 'must not contain "=" or a backslash. Rename the file.',
      (path) =>
        `${path}/`.startsWith(`${paths.MANIFESTS_DIR}/`) &&
        "is in the directory of static pods, where the kubelet would run it. Use `patches`, or another directory.",
      (path) => isManaged(path) && "is a path that the library manages. Use the setting for it, or another path.",
    ),
    content: stringSchema(
      (content) =>
        Buffer.byteLength(content) > MAX_FILE_BYTES &&
        "is larger than 96 KiB. Copy it with a command of your own, over the node's `connection`.",
    ),
  },
  { mode: stringSchema(requirePattern(/^0?[0-7]{3}$/, 'octal permissions such as "0644"')) },
);

export const filesSchema = addRules(arraySchema(fileSchema), (entries) => {
  const duplicateIndex = entries.findIndex(
    ({ path }, index) => path.startsWith("/") && entries.findIndex((other) => other.path === path) < index,
  );
  return duplicateIndex >= 0 && `has the path of entry ${duplicateIndex} twice. Keep one.`;
});
