import type { LoginSettings, SshSettings } from "../config/types/index.ts";

/**
 * All that is needed to reach one machine. `hostKey` is absent only before the first connection. `proxy` is dialled with the
 * machine's `transport` and `configFile`.
 */
export interface SshConfig extends LoginSettings, Pick<SshSettings, "transport" | "configFile"> {
  host: string;
  proxy?: SshConfig;
}

/** A machine, with the name that messages use for it. */
export interface SshTarget {
  name: string;
  ssh: SshConfig;
}
