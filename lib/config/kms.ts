import { posix } from "node:path";

/** Directories that the host or the API server's container shares with other software. */
const SHARED_DIRECTORIES = new Set([
  ...["/", "/bin", "/dev", "/dev/shm", "/etc", "/home", "/lib", "/mnt", "/opt", "/proc", "/root", "/run", "/sbin"],
  ...["/srv", "/sys", "/tmp", "/usr", "/usr/bin", "/usr/local", "/usr/local/bin"],
  ...["/var", "/var/lib", "/var/log", "/var/run", "/var/tmp"],
  ...["/etc/kubernetes", "/etc/kubernetes/manifests", "/etc/kubernetes/pki", "/var/lib/etcd", "/var/lib/kubelet"],
  ...["/run/containerd", "/var/run/containerd", "/run/crio", "/var/run/crio", "/run/systemd", "/var/run/systemd"],
]);

/** Returns the directory that the API server mounts to reach `endpoint`, or undefined for an abstract socket. */
export function getKmsSocketDirectory(endpoint: string): string | undefined {
  const path = endpoint.replace("unix://", "");
  return path.startsWith("/@") ? undefined : posix.dirname(path);
}

/** Returns an error message if mounting the directory of `endpoint` would expose unrelated files to the API server. */
export function validateKmsEndpoint(endpoint: string): string | undefined {
  const directory = getKmsSocketDirectory(endpoint);
  if (directory === undefined)
    return endpoint === "unix:///@" ? 'must name the abstract socket, such as "unix:///@kms".' : undefined;
  const normalizedDirectory = posix.resolve("/", directory);
  if (!SHARED_DIRECTORIES.has(normalizedDirectory)) return undefined;
  return `is directly in the shared directory ${normalizedDirectory}, all of which the API server would mount with write access. Put the socket in its own directory, such as "unix:///run/kms/kms.sock", or use an abstract socket, such as "unix:///@kms".`;
}
