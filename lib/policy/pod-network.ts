// Decisions of the pod network check: which nodes test each other, what a failure means, and which mode to try next.
import { FOU_PORT, type OverlayMode } from "../addons/overlay.ts";

export interface NetworkNode {
  name: string;
  isControlPlane: boolean;
}

export type NodePair = [string, string];

/** From the probe pod on the node `source` to the one on `destination`, which has `address`. */
export interface NetworkPath {
  source: string;
  destination: string;
  address: string;
}

export interface PathObservation extends NetworkPath {
  /** The number of the probe round that gave `traffic`. */
  round: number;
  /** "ok", "small-only" or "lost". */
  traffic?: string;
  /** "direct", "ipip", "fou" or "missing". Absent if the source's routes have not been read. */
  route?: string;
}

/** By module: the nodes whose kernel lacks it. */
export type MissingModules = Record<"ipip" | "fou", string[]>;

/** In the order in which "auto" tries them. Plain routes have no overhead, and UDP passes every cloud's filter. */
const AUTO_MODES: OverlayMode[] = ["subnet", "fou", "ipip"];
const EXPECTED_ROUTES: Record<OverlayMode, string[]> = {
  subnet: ["direct", "ipip"],
  none: ["direct"],
  ipip: ["ipip"],
  fou: ["fou"],
};
const MAX_LISTED_COUNT = 8;

/**
 * Pairs each of `subjects` with one control plane and one worker of `peers`, since firewall rules usually follow roles.
 * The peer is the next one by name, so that the pairs of a new cluster form rings.
 */
export function selectNodePairs(subjects: NetworkNode[], peers: NetworkNode[]): NodePair[] {
  const pairs = new Map<string, NodePair>();
  for (const isControlPlane of [true, false]) {
    const names = peers.flatMap((peer) => (peer.isControlPlane === isControlPlane ? [peer.name] : [])).sort();
    subjects.forEach((subject, index) => {
      const peer =
        subject.isControlPlane === isControlPlane
          ? (names.find((name) => name > subject.name) ?? names[0])
          : names[index % names.length];
      if (peer === undefined || peer === subject.name) return;
      const pair = [subject.name, peer].sort() as NodePair;
      pairs.set(pair.join(" "), pair);
    });
  }
  return [...pairs.values()];
}

export const isTunnelMode = (mode: OverlayMode): boolean => mode === "ipip" || mode === "fou";

/** Accumulates the observations of one mode. A path that has passed stays passed, so that some packet loss is tolerated. */
export class PathHistory {
  readonly #mode: OverlayMode;
  readonly #passedKeys = new Set<string>();
  /** By path: the probe's round when the expected route was first seen. */
  readonly #routedRounds = new Map<string, number>();

  constructor(mode: OverlayMode) {
    this.#mode = mode;
  }

  /**
   * `openPaths` have not passed, and `unroutedPaths` are those among them that lack the mode's route.
   * `failedRoundCount` is the number of rounds that every open path has had since it got its route.
   */
  update(observations: PathObservation[]): {
    openPaths: PathObservation[];
    unroutedPaths: PathObservation[];
    failedRoundCount: number;
  } {
    const openPaths: PathObservation[] = [];
    const unroutedPaths: PathObservation[] = [];
    let failedRoundCount = Infinity;
    for (const path of observations) {
      const key = `${path.source} ${path.address}`;
      const isRouted = EXPECTED_ROUTES[this.#mode].includes(path.route ?? "");
      // A probe pod that has been recreated counts from 1 again.
      if (!isRouted || path.round < (this.#routedRounds.get(key) ?? 0)) this.#routedRounds.delete(key);
      // The round after the one that was reported may have started before the route existed.
      const routedRoundCount = isRouted ? path.round - this.#routedRounds.getOrInsert(key, path.round) - 1 : 0;
      // After a change to a tunnel mode, the previous routes carry traffic until kube-router has its BGP sessions again.
      if (path.traffic === "ok" && (routedRoundCount > 0 || !isTunnelMode(this.#mode))) this.#passedKeys.add(key);
      if (this.#passedKeys.has(key)) continue;
      openPaths.push(path);
      if (!isRouted) unroutedPaths.push(path);
      failedRoundCount = Math.min(failedRoundCount, routedRoundCount);
    }
    return { openPaths, unroutedPaths, failedRoundCount };
  }
}

export const listUnsupportedNodes = (mode: OverlayMode, missingModules: MissingModules): string[] =>
  isTunnelMode(mode) ? [...new Set([...missingModules.ipip, ...(mode === "fou" ? missingModules.fou : [])])] : [];

export const findNextMode = (failedModes: OverlayMode[], missingModules: MissingModules): OverlayMode | undefined =>
  AUTO_MODES.find((mode) => !failedModes.includes(mode) && listUnsupportedNodes(mode, missingModules).length === 0);

export function formatList(items: string[]): string {
  const uniqueItems = [...new Set(items)].sort();
  const omittedCount = uniqueItems.length - MAX_LISTED_COUNT;
  return uniqueItems.slice(0, MAX_LISTED_COUNT).join(", ") + (omittedCount > 0 ? ` and ${omittedCount} more` : "");
}

const formatPairs = (paths: PathObservation[]): string =>
  formatList(paths.map(({ source, destination }) => [source, destination].sort().join(" <-> ")));

export function describeMissingRoutes(mode: OverlayMode, paths: PathObservation[]): string {
  const subnetHint = {
    none: ' With networking.overlay "none", the network must route the pod subnet between nodes in different subnets.',
    subnet: " Nodes in different subnets also need the kernel module ipip.",
    ipip: "",
    fou: " Each node must have loaded the kernel module fou.",
  }[mode];
  return `kube-router has no routes for pod traffic between ${formatPairs(paths)}. Open TCP port 179 (BGP) between the nodes.${subnetHint} See: kubectl -n kube-system logs -l k8s-app=kube-router`;
}

export function describeUnsupportedMode(mode: OverlayMode, missingModules: MissingModules): string {
  const modules = mode === "fou" ? "modules fou and ipip" : "module ipip";
  return `networking.overlay "${mode}" needs the kernel ${modules}, missing on ${formatList(listUnsupportedNodes(mode, missingModules))}.`;
}

/** For `paths` that have their routes and still lose packets. */
export function describeLostTraffic(mode: OverlayMode, paths: PathObservation[]): string {
  if (paths.every(({ traffic }) => traffic === "small-only"))
    return `Small packets pass between pods on ${formatPairs(paths)}, and packets of the full MTU do not. Set the MTU of the nodes' interfaces to one that the network carries.`;
  const fixes = {
    direct: "Let the network carry packets with pod addresses (on a cloud, turn off the source/destination check).",
    ipip: "Open IP protocol 4 (IP-in-IP; 41 for IPv6) between the nodes.",
    fou: `Open UDP port ${FOU_PORT} between the nodes.`,
  };
  const setting = mode === "subnet" ? "kube-router's default routes" : `networking.overlay "${mode}"`;
  const usedFixes = Object.entries(fixes).flatMap(([kind, fix]) =>
    paths.some(({ route }) => route === kind) ? fix : [],
  );
  return [`With ${setting}, pod traffic is lost between ${formatPairs(paths)}.`, ...usedFixes].join(" ");
}

/** Names the overlays that have not been tried, and what each requires. */
export function listOverlayAlternatives(failedModes: OverlayMode[], missingModules: MissingModules): string[] {
  return (["fou", "ipip"] as const)
    .filter((mode) => !failedModes.includes(mode))
    .map((mode) => {
      const requirement = mode === "fou" ? `UDP port ${FOU_PORT}` : "IP protocol 4";
      return listUnsupportedNodes(mode, missingModules).length > 0
        ? `${describeUnsupportedMode(mode, missingModules)} It would use ${requirement}.`
        : `Or set networking.overlay to "${mode}", and open ${requirement} between the nodes.`;
    });
}
