// How a program tells the `proxy` command that runs it which hosts lead to a cluster's API. Before the first `up` has ended,
// state does not have them.
import { once } from "node:events";
import { statSync } from "node:fs";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import type { Endpoint } from "../config/endpoints.ts";
import { getErrorMessage, UserError } from "../util/errors.ts";
import type { SshTarget } from "./ssh-config.ts";

/** The variable with the path of the socket on which `proxy` accepts routes. */
export const PROXY_SOCKET_VARIABLE = "PULUMI_KUBEADM_PROXY_SOCKET";
export const ROUTE_ACCEPTED = "accepted";

export interface ApiRoute {
  /** The endpoint in kubeconfigs. */
  endpoint: Endpoint;
  /** Each with the endpoint of its own API server. */
  controlPlanes: (SshTarget & { endpoint: Endpoint })[];
}

/** Sends `route` to the `proxy` command, and does nothing if the program does not run under one. */
export async function publishApiRoute(route: ApiRoute): Promise<void> {
  const socketPath = process.env[PROXY_SOCKET_VARIABLE];
  if (!socketPath) return;
  try {
    // A route has SSH credentials, and another user could recreate the socket of a proxy that has exited.
    if (process.getuid && statSync(socketPath).uid !== process.getuid())
      throw new Error("the socket belongs to another user");
    const socket = connect(socketPath);
    await once(socket, "connect");
    if ((await text(socket.end(JSON.stringify(route)))) !== ROUTE_ACCEPTED) throw new Error("it rejected the route");
  } catch (error) {
    throw new UserError(
      `pulumi-kubeadm proxy cannot be used: ${getErrorMessage(error)}. Start it again, or unset ${PROXY_SOCKET_VARIABLE} and HTTPS_PROXY.`,
    );
  }
}
