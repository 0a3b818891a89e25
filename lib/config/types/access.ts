import type { Duration } from "./components.ts";

/** The SSH connection to one host. The fields are those of `@pulumi/command`'s connection. */
export interface LoginSettings {
  /** The name or address to dial. For a node, it defaults to the node's `address`. */
  host?: string;
  /** The SSH port. @default 22 */
  port?: number;
  /** Root, or a user with sudo. @default "root" */
  user?: string;
  /** The content of a private key, in OpenSSH, PEM or PKCS#8 format. */
  privateKey?: string;
  /** The passphrase of `privateKey`. */
  privateKeyPassword?: string;
  /** The SSH password. It is also passed to sudo, if sudo asks. */
  password?: string;
  /** The socket of an SSH agent. With no key and no password, `SSH_AUTH_SOCK` is used. */
  agentSocketPath?: string;
  /**
   * The machine's public host key, as in `ssh-ed25519 AAAA...`. Without it the key comes from `known_hosts`, or is
   * trusted on first use and stored.
   */
  hostKey?: string;
  /** How many connection attempts to make to a known host before it counts as unreachable. -1 is unlimited. @default 2 */
  dialErrorLimit?: number;
  /** The timeout of one connection attempt, in seconds. @default 8 */
  perDialTimeout?: number;
}

export interface SshSettings extends LoginSettings {
  /**
   * The SSH client. With `"openssh"` it is the system's `ssh`, and its configuration supplies every setting that is not
   * set here, including `user` and `port`. @default "builtin"
   */
  transport?: "builtin" | "openssh";
  /** For `transport: "openssh"`: the file to read instead of `~/.ssh/config` and the system's, as with `ssh -F`. */
  configFile?: string;
  /** A bastion to go through. It takes the node's user and credentials unless it has its own. */
  proxy?: LoginSettings;
  /** The file of known host keys. @default "~/.ssh/known_hosts" */
  knownHostsFile?: string;
  /** How long `up` waits for a new machine's SSH, cloud-init and address. @default "5m" */
  readyTimeout?: Duration;
}

/** The credentials and CA of a mirror. */
export interface MirrorLogin {
  /** The user for HTTP basic authentication. */
  username?: string;
  /** The password for HTTP basic authentication. */
  password?: string;
  /** A private CA that signed the mirror's certificate, in PEM. */
  ca?: string;
}

/** Mirrors of the release sites, each laid out like the site that it replaces. The credentials are sent only to these. */
export interface DownloadSettings extends MirrorLogin {
  /** Holds `v1.37.3/bin/linux/amd64/kubelet` and `kubelet.sha256`. @default "https://dl.k8s.io/release" */
  kubernetes?: string;
  /** Replaces containerd's GitHub `releases/download`. */
  containerd?: string;
  /** Replaces runc's GitHub `releases/download`. */
  runc?: string;
  /** Replaces the CNI plugins' GitHub `releases/download`. */
  cniPlugins?: string;
  /** Replaces cri-tools' GitHub `releases/download`. */
  crictl?: string;
}

export interface RegistrySettings extends MirrorLogin {
  /** The URL to pull from. Without it, the credentials and CA are for the registry itself. `_default` requires it. */
  mirror?: string;
}

export interface HttpProxySettings {
  /** The proxy for `http://` URLs. */
  http?: string;
  /** The proxy for `https://` URLs. Defaults to `http`. */
  https?: string;
  /** More destinations to reach directly. Loopback, the control planes, the endpoints and the cluster's own networks and domains are always direct. */
  noProxy?: string[];
}

/** Versions for hosts where the library installs the runtime. A change rolls through the nodes with a drain. */
export interface RuntimeSettings {
  /** A release of containerd 2. @default "2.3.9" */
  containerd?: string;
  /** A release of runc. @default "1.5.4" */
  runc?: string;
  /** A release of the CNI plugins. @default "1.10.0" */
  cniPlugins?: string;
}
