// The values of the library's Stashes. They are the same in format 1 and format 2, and are marked as format 1.
import type { KeyPair } from "../pki/certificates.ts";
import type { ClusterKey, ClusterKeyName } from "../pki/cluster-keys.ts";
import { isMap } from "../util/values.ts";
import { pinnedSourceCodec, type PinnedSource } from "./backup.ts";
import {
  createArrayCodec,
  createEnumCodec,
  createNewerFormatError,
  createObjectCodec,
  createOptionalCodec,
  createRecordCodec,
  decodeValue,
  numberCodec,
  stringCodec,
} from "./codec.ts";
import { keyPair, optionalBoolean, optionalString, optionalStrings } from "./stored-keys.ts";

export interface KeyVersion {
  name: ClusterKeyName;
  /** A number, or a name that is derived from the user's own CA or KMS. */
  version: string;
  key: ClusterKey;
  /** It was read from the hosts of a cluster that the stack adopted. */
  isAdopted?: boolean;
}

/** Values that are generated once, and then reused for as long as they are valid. */
export interface ClusterStash {
  /** By common name. */
  clientCertificates: Record<string, KeyPair>;
  /** The control plane that kubeconfigs name if the cluster has no endpoint. */
  kubeconfigNodeName?: string;
  /** Earlier endpoints that remain in the API servers' certificates. */
  formerEndpoints?: string[];
  /** When the current restore was first requested. */
  restore?: { id: string; requestedAtSeconds: number; source?: PinnedSource };
}

/** The Stash with neither optional part holds only the cluster's ID. */
export interface StashValue {
  clusterId: string;
  keyVersion?: KeyVersion;
  stash?: ClusterStash;
}

const STASH_FORMAT = 1;

const keyVersionCodec = createObjectCodec<KeyVersion>({
  name: ["name", createEnumCodec(["ca", "etcdCa", "frontProxyCa", "serviceAccount", "encryption"])],
  version: ["label", stringCodec],
  key: ["root", keyPair],
  isAdopted: ["adopted", optionalBoolean],
});

const clusterStashCodec = createObjectCodec<ClusterStash>({
  clientCertificates: ["logins", createRecordCodec(keyPair)],
  kubeconfigNodeName: ["contact", optionalString],
  formerEndpoints: ["formerEndpoints", optionalStrings],
  restore: [
    "restore",
    createOptionalCodec(
      createObjectCodec<NonNullable<ClusterStash["restore"]>>({
        id: ["id", stringCodec],
        requestedAtSeconds: ["at", numberCodec],
        source: ["source", pinnedSourceCodec],
      }),
    ),
  ],
});

const stashCodec = createObjectCodec<StashValue>({
  clusterId: ["cluster", stringCodec],
  keyVersion: ["generation", createOptionalCodec(keyVersionCodec)],
  stash: ["memory", createOptionalCodec(clusterStashCodec)],
});

export const encodeStash = (value: StashValue): object => ({
  pulumiKubeadm: STASH_FORMAT,
  ...(stashCodec.encode(value) as object),
});

/** Returns undefined for the input of a resource that is not one of the library's Stashes. */
export function decodeStash(input: unknown): StashValue | undefined {
  if (!isMap(input) || input.pulumiKubeadm === undefined) return undefined;
  const { pulumiKubeadm: format, ...stored } = input;
  if (format !== STASH_FORMAT) throw createNewerFormatError(format);
  return decodeValue(stashCodec, stored, "Stash");
}

/** The part of the Stash's resource name that follows the cluster's name. */
export const getStashSuffix = ({ keyVersion, stash }: StashValue): string =>
  keyVersion ? `${keyVersion.name}-${keyVersion.version}` : stash ? "logins" : "id";

const keyringCodec = createArrayCodec(keyVersionCodec);

/** The content of a host's `RETIRED_ENCRYPTION_KEYS`. */
export const encodeRetiredKeys = (keyring: KeyVersion[]): string => JSON.stringify(keyringCodec.encode(keyring));

/** Returns undefined for content that is not a list of keys. */
export function decodeRetiredKeys(content: unknown): KeyVersion[] | undefined {
  const result = keyringCodec.schema.safeParse(content);
  return result.success ? result.data : undefined;
}
