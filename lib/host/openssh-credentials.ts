// Passes the trusted host keys and the configured credentials to OpenSSH's client, with none in its arguments.
import { getKeyData, getKeyType, type KnownKeys } from "./known-hosts.ts";
import type { OpenSshOptions } from "./openssh-config.ts";
import { quoteOptionPath, toOptionArgs, type OpenSshMaster } from "./openssh-master.ts";
import { readPrivateKey } from "./private-key.ts";
import type { SshConfig, SshTarget } from "./ssh-config.ts";
import { decodeFields, encodeFields } from "./ssh-fields.ts";

export const IDENTITY_FILE = "identity";
const PRESENTED_KEY_FILE = "presented-key";

/** The clients of jump hosts inherit this program, so it gives the password only to the prompts of `PULUMI_KUBEADM_LOGIN`. */
const ASKPASS_SCRIPT = `#!/bin/sh
case $1 in
  "Enter passphrase for key "*/pk-ssh-*) printf '%s\\n' "$PULUMI_KUBEADM_PASSPHRASE" ;;
  "$PULUMI_KUBEADM_LOGIN's password:"* | "($PULUMI_KUBEADM_LOGIN) "*) printf '%s\\n' "$PULUMI_KUBEADM_PASSWORD" ;;
  *) exec "$PULUMI_KUBEADM_ASKPASS" "$@" ;;
esac
`;

function renderKnownHosts({ trusted, revoked, authorities = [] }: KnownKeys): string {
  const renderLines = (prefix: string, keys: string[]): string[] =>
    keys.filter(getKeyData).map((key) => `${prefix} ${getKeyType(key)} ${getKeyData(key)}\n`);
  return [
    ...renderLines("*", trusted),
    ...renderLines("@revoked *", revoked),
    ...renderLines("@cert-authority *", authorities),
  ].join("");
}

/** Makes `ssh` accept only `knownKeys`, whatever its configuration says, and record the key that the host presents. */
export function listHostKeyArgs(master: OpenSshMaster, options: OpenSshOptions, knownKeys: KnownKeys): string[] {
  const isFirstUse = knownKeys.trusted.length === 0 && !knownKeys.authorities;
  return toOptionArgs({
    StrictHostKeyChecking: isFirstUse && options.stricthostkeychecking !== "true" ? "accept-new" : "yes",
    UserKnownHostsFile: quoteOptionPath(master.writeFile("known_hosts", renderKnownHosts(knownKeys))),
    GlobalKnownHostsFile: "/dev/null",
    KnownHostsCommand: `/bin/sh -c 'echo "$1" >"$0"' ${quoteOptionPath(master.getPath(PRESENTED_KEY_FILE))} %K`,
    CheckHostIP: "no",
    UpdateHostKeys: "no",
    VerifyHostKeyDNS: "no",
    NoHostAuthenticationForLocalhost: "no",
    // Only some distributions' clients have this option. Such a key exchange uses no host key.
    GSSAPIKeyExchange: options.gssapikeyexchange && "no",
  });
}

/** Returns the public key that the host presented. For a host certificate, that is the key that it certifies. */
export function readPresentedKey(master: OpenSshMaster): string | undefined {
  const keyData = getKeyData(master.readFile(PRESENTED_KEY_FILE));
  if (!keyData) return undefined;
  const [type = "", certificateSuffix] = getKeyType(keyData).split("-cert-v01");
  if (certificateSuffix === undefined) return `${type} ${keyData}`;
  // A certificate starts with its type, a nonce, and the fields of the key.
  const keyFields = decodeFields(Buffer.from(keyData, "base64"), type === "ssh-ed25519" ? 3 : 4).slice(2);
  return `${type} ${encodeFields(type, ...keyFields).toString("base64")}`;
}

export function listCredentialArgs(master: OpenSshMaster, target: SshTarget): string[] {
  const privateKey = readPrivateKey(target);
  const { agentSocketPath, password } = target.ssh;
  return toOptionArgs({
    IdentityFile: privateKey && quoteOptionPath(master.writeFile(IDENTITY_FILE, privateKey)),
    IdentitiesOnly: privateKey && !agentSocketPath ? "yes" : undefined,
    IdentityAgent: agentSocketPath && quoteOptionPath(agentSocketPath),
    BatchMode: hasSecretToEnter(target.ssh) ? "no" : undefined,
    NumberOfPasswordPrompts: 1,
    // With nothing to enter, `ssh` would send an empty password, which sshd counts as a failed login.
    ...(password === undefined && !process.env.SSH_ASKPASS && { KbdInteractiveAuthentication: "no" }),
    ...(password === undefined && { PasswordAuthentication: "no" }),
  });
}

const hasSecretToEnter = ({ password, privateKeyPassword }: SshConfig): boolean =>
  password !== undefined || privateKeyPassword !== undefined;

/** Steps run concurrently behind Pulumi's display, so prompts go to `SSH_ASKPASS` and never to the terminal. */
export function createAskpassEnvironment(
  master: OpenSshMaster,
  ssh: SshConfig,
  { user, hostkeyalias, hostname }: OpenSshOptions,
): NodeJS.ProcessEnv {
  const askpass = process.env.SSH_ASKPASS || "false";
  const environment = { ...process.env, SSH_ASKPASS_REQUIRE: "force", SSH_ASKPASS: askpass };
  if (!hasSecretToEnter(ssh)) return environment;
  return {
    ...environment,
    SSH_ASKPASS: master.writeFile("askpass", ASKPASS_SCRIPT, 0o700),
    PULUMI_KUBEADM_ASKPASS: askpass,
    PULUMI_KUBEADM_LOGIN: ssh.password === undefined ? "" : `${user}@${hostkeyalias ?? hostname}`,
    PULUMI_KUBEADM_PASSWORD: ssh.password,
    PULUMI_KUBEADM_PASSPHRASE: ssh.privateKeyPassword,
  };
}
