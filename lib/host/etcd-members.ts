// etcd's member list, as its JSON gateway returns it.
import { normalizeHost, parseEndpoint } from "../util/network.ts";

export interface EtcdMember {
  id: string;
  /** Empty for a member that was added and has not started yet. */
  name: string;
  /** A member of the initial cluster has a name from the beginning, so only this tells whether it has ever run. */
  isStarted: boolean;
  address: string;
  peerUrl: string;
  clientUrls: string[];
  isLearner: boolean;
}

export interface MemberList {
  members: { ID: string; name?: string; peerURLs: string[]; clientURLs?: string[]; isLearner?: boolean }[];
}

export const parseMemberList = ({ members }: MemberList): EtcdMember[] =>
  members.map(({ ID, name = "", peerURLs: [peerUrl = ""], clientURLs = [], isLearner = false }) => ({
    id: ID,
    name,
    isStarted: clientURLs.length > 0,
    address: normalizeHost(parseEndpoint(peerUrl).host),
    peerUrl,
    clientUrls: clientURLs,
    isLearner,
  }));
