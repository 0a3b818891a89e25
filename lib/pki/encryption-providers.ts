// The providers in the API server's EncryptionConfiguration.
import type { Fields } from "../config/types/index.ts";
import { computeDigest } from "../util/hash.ts";
import { isMap } from "../util/values.ts";

/** Identifies one key or KMS plugin without revealing the key. A provider with several keys has one ID for each. */
export function listProviderIds(providers: Fields[]): string[] {
  return providers.flatMap((provider) =>
    Object.entries(provider).flatMap(([type, settings]) => {
      if (type === "identity" || !isMap(settings)) return [];
      const keys = Array.isArray(settings.keys) ? (settings.keys as Fields[]) : [{ name: settings.name }];
      return keys.map(({ name, secret }) => computeDigest([type, name, secret]));
    }),
  );
}
