// Every command. Help and completion are generated from this table.

export interface CommandModule {
  /** Takes the options in camel case, with the positional argument among them, and returns the text to print. */
  run(options: object): string | Promise<string>;
}

export interface OptionSpec {
  /** As commander writes them, such as `--out <dir>`. A value called `file` or `dir` completes as a path. */
  flags: string;
  summary: string;
  choices?: string[];
  default?: string;
  isRequired?: boolean;
}

export interface CommandSpec {
  /** One word, or a group of `GROUPS` and a word. */
  name: string;
  /** Lazy, so that a command loads only its own dependencies. */
  load: () => Promise<CommandModule>;
  summary: string;
  /** A name that ends in `...` takes any number of values. */
  argument?: { name: string; summary: string; choices?: string[] };
  options?: OptionSpec[];
}

export const GROUPS: Record<string, string> = {
  backup: "Work with backups",
  config: "Work with kubeadm files",
  upgrade: "Check an upgrade before you make it",
  images: "The images that a stack needs",
  files: "The downloads that a stack needs",
};

const FILE_ARGUMENT = { name: "file", summary: "a kubeadm file of any API version, or - for standard input" };
const VERSION_OPTION = { flags: "--kubernetes-version <version>", summary: "use this version, whatever the file says" };
const FORMAT_OPTION = {
  flags: "--to <format>",
  summary: "what to write",
  choices: ["yaml", "typescript"],
  default: "yaml",
};
const STACK_OPTIONS: OptionSpec[] = [
  { flags: "--config <file>", summary: FILE_ARGUMENT.summary },
  { flags: "--settings <file>", summary: "Cluster arguments as JSON or YAML, which replace the kubeadm file's" },
  VERSION_OPTION,
];
const STACK_NAME_OPTION = { flags: "--stack <name>", summary: "the stack (default: the selected one)" };
const CLUSTER_NAME_OPTION = {
  flags: "--cluster <name>",
  summary: "the cluster's resource name, if the stack has several",
};
const SSH_OPTIONS: OptionSpec[] = [
  { flags: "--user <user>", summary: "root, or a user with sudo (default: root)" },
  { flags: "--port <port>", summary: "the SSH port (default: 22)" },
  { flags: "--identity <file>", summary: "a private key (default: the SSH agent)" },
  {
    flags: "--transport <client>",
    summary: "openssh reads ~/.ssh/config, for a jump host",
    choices: ["builtin", "openssh"],
  },
];
const BACKUP_STORE_OPTIONS: OptionSpec[] = [
  { flags: "--stack <name>", summary: "the stack that has the store's settings (default: the selected one)" },
  {
    flags: "--endpoint <url>",
    summary: "use this store with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and no stack",
  },
  { flags: "--region <region>", summary: "the store's region, likewise" },
  { flags: "--ca <file>", summary: "the CA certificates of --endpoint" },
];
const ARCHITECTURES = ["amd64", "arm64"];

export const COMMANDS: CommandSpec[] = [
  {
    name: "config migrate",
    load: () => import("./config-migrate.ts"),
    summary: "Print a kubeadm file as v1beta4, or as a TypeScript stack",
    argument: FILE_ARGUMENT,
    options: [FORMAT_OPTION, VERSION_OPTION],
  },
  {
    name: "config validate",
    load: () => import("./config-validate.ts"),
    summary: "Check a kubeadm file as a preview would, with no host",
    argument: FILE_ARGUMENT,
    options: [VERSION_OPTION],
  },
  {
    name: "config defaults",
    load: () => import("./config-defaults.ts"),
    summary: "Print the library's defaults as a kubeadm file, or as a TypeScript stack",
    options: [FORMAT_OPTION, VERSION_OPTION],
  },
  {
    name: "images list",
    load: () => import("./images-list.ts"),
    summary: "Print every image that the hosts pull",
    options: [
      ...STACK_OPTIONS,
      { flags: "--image-repository <repository>", summary: "where the Kubernetes, etcd and CoreDNS images come from" },
      { flags: "--all", summary: "include those that these settings do not need" },
    ],
  },
  {
    name: "files list",
    load: () => import("./files-list.ts"),
    summary: "Print the URL of every download, checksum and Pulumi plugin",
    options: [
      ...STACK_OPTIONS,
      { flags: "--arch <arch...>", summary: "the hosts' architectures (default: amd64)", choices: ARCHITECTURES },
      {
        flags: "--platform <platform>",
        summary: "the machine that runs Pulumi (default: this one)",
        choices: ["linux", "darwin", "windows"].flatMap((os) => ARCHITECTURES.map((arch) => `${os}-${arch}`)),
      },
    ],
  },
  {
    name: "render",
    load: () => import("./render.ts"),
    summary: "Write one control plane's /etc/kubernetes into a directory, with new keys",
    options: [
      ...STACK_OPTIONS,
      { flags: "--out <dir>", summary: "a new or empty directory", isRequired: true },
      { flags: "--node <name>", summary: "which control plane, or its name if the kubeadm file gives none" },
      { flags: "--address <ip>", summary: "its address, if the kubeadm file gives none" },
      { flags: "--ca-dirs <dir...>", summary: "the host's optional directories of CA certificates, which pods mount" },
    ],
  },
  {
    name: "status",
    load: () => import("./status.ts"),
    summary: "Show a stack's nodes, etcd members, certificates and last backup",
    options: [
      { flags: "--stack <name>", summary: "the stack (default: the selected one)" },
      { flags: "--json", summary: "print JSON" },
    ],
  },
  {
    name: "upgrade plan",
    load: () => import("./upgrade-plan.ts"),
    summary: "Show the versions that can come next, and what blocks each",
    options: [
      STACK_NAME_OPTION,
      CLUSTER_NAME_OPTION,
      { flags: "--kubernetes-version <version>", summary: "check only this version" },
      { flags: "--json", summary: "print JSON" },
    ],
  },
  {
    name: "kubeconfig",
    load: () => import("./kubeconfig.ts"),
    summary: "Print a short-lived kubeconfig",
    options: [
      STACK_NAME_OPTION,
      CLUSTER_NAME_OPTION,
      { flags: "--user <name>", summary: "one of the stack's users, or any other name (default: the administrator)" },
      { flags: "--group <name...>", summary: "the user's groups (default: those that the stack gives it)" },
      { flags: "--ttl <duration>", summary: "the certificate's lifetime", default: "1h" },
    ],
  },
  {
    name: "support-bundle",
    load: () => import("./support-bundle.ts"),
    summary: "Save the logs and state of every host in an archive, with no secret",
    options: [
      STACK_NAME_OPTION,
      { flags: "--output <file>", summary: "a new file (default: support-bundle-TIME.tar.gz)" },
    ],
  },
  {
    name: "reset",
    load: () => import("./reset.ts"),
    summary: "Clean a host that no stack has any more",
    options: [
      { flags: "--host <address>", summary: "the host to reset", isRequired: true },
      ...SSH_OPTIONS,
      STACK_NAME_OPTION,
      {
        flags: "--abandon-cluster <id>",
        summary: "declare that no stack has the host's cluster, and that it is not needed",
      },
      { flags: "--confirm <node>", summary: "the host's node name, instead of the prompt" },
    ],
  },
  {
    name: "proxy",
    load: () => import("./proxy.ts"),
    summary: "Reach the API through SSH, for kubectl or a whole pulumi up or destroy",
    argument: { name: "command...", summary: "the command to run, after -- (default: print the variables to export)" },
    options: [{ flags: "--stack <name>", summary: "the stack (default: the command's, or the selected one)" }],
  },
  {
    name: "backup list",
    load: () => import("./backup-list.ts"),
    summary: "List the backups in the bucket and on the hosts",
    options: [
      { flags: "--from <url>", summary: "list only s3://BUCKET/PREFIX" },
      ...BACKUP_STORE_OPTIONS,
      { flags: "--json", summary: "print JSON" },
    ],
  },
  {
    name: "backup verify",
    load: () => import("./backup-verify.ts"),
    summary: "Decrypt an archive, open its database and decrypt a Secret, without the cluster",
    argument: { name: "archive", summary: "a path, s3://BUCKET/KEY or s3://BUCKET/PREFIX/latest" },
    options: [
      { flags: "--identity <file>", summary: "the file from age-keygen, or - for standard input", isRequired: true },
      ...BACKUP_STORE_OPTIONS,
    ],
  },
  {
    name: "adopt",
    load: () => import("./adopt.ts"),
    summary: "Print the TypeScript stack that takes over a running kubeadm cluster",
    options: [{ flags: "--host <address>", summary: "one of its control planes", isRequired: true }, ...SSH_OPTIONS],
  },
  {
    name: "completion",
    load: () => import("./completion.ts"),
    summary: "Print a completion script",
    argument: { name: "shell", summary: "the shell to complete for", choices: ["bash", "zsh"] },
  },
];
