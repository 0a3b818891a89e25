import { readFileSync } from "node:fs";
import { decodeStoredClusters } from "../../../lib/state/stored-cluster.ts";

const FIXTURE_URL = new URL("../../fixtures/states/format-1/tokens.json", import.meta.url);

const revealSecret = (_, value) => (value?.plaintext === undefined ? value : JSON.parse(value.plaintext, revealSecret));

/** Returns the arguments and the `StoredCluster` of a lab cluster that the format 1 release created. */
export function loadFormat1State() {
  const { args, resources } = JSON.parse(readFileSync(FIXTURE_URL, "utf8"), revealSecret);
  return { args, cluster: decodeStoredClusters(resources)[0] };
}
