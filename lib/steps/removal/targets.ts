// Combines the current addresses and host keys in the removal context with the credentials that a delete has stored.
import type { SshConfig, SshTarget } from "../../host/ssh-config.ts";
import type { RemovalContext, SshAddress } from "../../state/removal-context.ts";

const DEFAULT_SSH_PORT = 22;

const listBastions = ({ proxy }: SshAddress): SshAddress[] => (proxy ? [proxy, ...listBastions(proxy)] : []);

/** Returns `ssh` with the current host key of each bastion that a declared control plane also uses. */
export function updateBastionKeys(ssh: SshConfig, context: RemovalContext | undefined): SshConfig {
  if (!ssh.proxy || !context) return ssh;
  const { host, port = DEFAULT_SSH_PORT } = ssh.proxy;
  const current = context.controlPlanes
    .flatMap((controlPlane) => listBastions(controlPlane.ssh))
    .find((bastion) => bastion.host === host && (bastion.port ?? DEFAULT_SSH_PORT) === port);
  return {
    ...ssh,
    proxy: { ...updateBastionKeys(ssh.proxy, context), hostKey: current?.hostKey ?? ssh.proxy.hostKey },
  };
}

function addCredentials(address: SshAddress, stored: SshConfig): SshConfig {
  const { host, port, user, hostKey, transport, configFile } = address;
  const proxy = address.proxy && addCredentials(address.proxy, stored.proxy ?? stored);
  return { ...stored, host, port, user, hostKey, transport, configFile, proxy };
}

const getConfigKey = (ssh: SshConfig): string =>
  JSON.stringify(
    Object.entries({ ...ssh, proxy: ssh.proxy && getConfigKey(ssh.proxy) })
      .filter(([, value]) => value !== undefined)
      .sort(([a], [b]) => (a < b ? -1 : 1)),
  );

const removeDuplicates = (targets: SshTarget[]): SshTarget[] =>
  [...Map.groupBy(targets, ({ ssh }) => getConfigKey(ssh)).values()].map((group) => group[0]!);

/** The declared control planes, each with every distinct credential in `storedTargets`, the likeliest first. */
export function listCurrentTargets(context: RemovalContext | undefined, storedTargets: SshTarget[]): SshTarget[] {
  const controlPlanes = context?.controlPlanes ?? [];
  const pairs = storedTargets.flatMap((stored) => controlPlanes.map((current) => ({ stored, current })));
  const sameNamePairs = pairs.filter(({ stored, current }) => stored.name === current.name);
  return removeDuplicates(
    [...sameNamePairs, ...pairs].map(({ stored, current }) => ({
      name: current.name,
      ssh: addCredentials(current.ssh, stored.ssh),
    })),
  );
}

/** The declared control planes, and then the stored ones. `nodeTarget` only adds its credentials. */
export function listControlPlaneTargets(
  context: RemovalContext | undefined,
  storedTargets: SshTarget[],
  nodeTarget?: SshTarget,
): SshTarget[] {
  return removeDuplicates([
    ...listCurrentTargets(context, [...storedTargets, ...(nodeTarget ? [nodeTarget] : [])]),
    ...storedTargets.map(({ name, ssh }) => ({ name, ssh: updateBastionKeys(ssh, context) })),
  ]);
}
