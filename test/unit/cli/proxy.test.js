import assert from "node:assert/strict";
import { once } from "node:events";
import { statSync } from "node:fs";
import { createServer as createHttpServer, request } from "node:http";
import { createServer } from "node:net";
import { dirname } from "node:path";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { ProxyServer } from "../../../lib/cli/proxy-server.ts";
import { findStackArgument, listBypassedHosts, parseUpstreamProxy } from "../../../lib/cli/proxy.ts";
import { PROXY_SOCKET_VARIABLE, publishApiRoute } from "../../../lib/host/api-route.ts";
import { findClosedPort, listenOnLoopback, startSshServer } from "../host/ssh-server.js";

async function startProxy(t, options) {
  const server = new ProxyServer({ onRoute() {}, onFailure() {}, ...options });
  t.after(() => server[Symbol.dispose]());
  await server.listen();
  return server;
}

/** Starts a server that answers the first message with `name` and that message. */
const startEchoServer = (t, name) =>
  listenOnLoopback(
    t,
    createServer((socket) => socket.once("data", (data) => socket.end(`${name} ${data}`))),
  );

/** Returns the destination's answer, or the proxy's status line. */
async function sendThroughProxy(proxyUrl, path, credentials) {
  const { hostname, port, username, password } = new URL(proxyUrl);
  const headers =
    credentials === null ? {} : { "proxy-authorization": `Basic ${btoa(credentials ?? `${username}:${password}`)}` };
  const [response, socket] = await once(request({ hostname, port, method: "CONNECT", path, headers }).end(), "connect");
  if (response.statusCode !== 200) return `${response.statusCode} ${response.statusMessage}`;
  socket.write("ping");
  return text(socket);
}

test("only a client with the password is relayed", async (t) => {
  const proxy = await startProxy(t);
  const destination = `127.0.0.1:${await startEchoServer(t, "direct")}`;
  assert.equal(await sendThroughProxy(proxy.url, destination), "direct ping");
  for (const credentials of [null, "pulumi-kubeadm:", `pulumi-kubeadm:${"0".repeat(48)}`])
    assert.match(await sendThroughProxy(proxy.url, destination, credentials), /^407/);
  assert.equal((await fetch(`http://${new URL(proxy.url).host}/`)).status, 405);
  assert.equal(statSync(dirname(proxy.socketPath)).mode & 0o777, 0o700);
});

test("a published route leads through the first control plane that works, also after a lost connection", async (t) => {
  const proxy = await startProxy(t);
  const { ssh, dropConnections } = await startSshServer(t, { onForward: null });
  const toEndpoint = (port) => ({ host: "127.0.0.1", port });
  const [sharedPort, stoppedPort] = [await startEchoServer(t, "direct"), await findClosedPort()];
  process.env[PROXY_SOCKET_VARIABLE] = proxy.socketPath;
  t.after(() => delete process.env[PROXY_SOCKET_VARIABLE]);
  const route = {
    endpoint: toEndpoint(sharedPort),
    controlPlanes: [
      { name: "cp1", ssh: { ...ssh, port: stoppedPort }, endpoint: toEndpoint(await startEchoServer(t, "cp1")) },
      { name: "cp2", ssh, endpoint: toEndpoint(stoppedPort) },
      { name: "cp3", ssh, endpoint: toEndpoint(await startEchoServer(t, "cp3")) },
    ],
  };
  await publishApiRoute(route);
  const send = (port) => sendThroughProxy(proxy.url, `127.0.0.1:${port}`);
  assert.equal(await send(sharedPort), "cp3 ping");
  assert.equal(await send(route.controlPlanes[0].endpoint.port), "cp1 ping");
  assert.match(await send(stoppedPort), /^502 cp3: the API server does not answer.*cp1 .*SSH does not answer/);
  dropConnections();
  assert.equal(await send(sharedPort), "cp3 ping");
  proxy[Symbol.dispose]();
  await assert.rejects(publishApiRoute(route), /proxy cannot be used.*unset PULUMI_KUBEADM_PROXY_SOCKET/);
});

test("other destinations go through the user's own proxy", async (t) => {
  const upstream = createHttpServer().on("connect", ({ url, headers }, socket) => {
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    socket.once("data", () => socket.end(`${url} ${atob(headers["proxy-authorization"].slice(6))}`));
  });
  const upstreamProxy = parseUpstreamProxy({
    https_proxy: `me:p%40ss@127.0.0.1:${await listenOnLoopback(t, upstream)}`,
  });
  const proxy = await startProxy(t, { upstreamProxy });
  const destination = `127.0.0.1:${await findClosedPort()}`;
  assert.equal(await sendThroughProxy(proxy.url, destination), `${destination} me:p@ss`);
  assert.throws(() => parseUpstreamProxy({ HTTPS_PROXY: "socks5://127.0.0.1:1080" }), /must be an http/);
});

test("NO_PROXY has loopback, and the user's entries if the user has a proxy", () => {
  const loopback = ["127.0.0.1", "localhost", "::1"];
  assert.deepEqual(listBypassedHosts({ NO_PROXY: "10.0.0.0/8" }), loopback);
  assert.deepEqual(listBypassedHosts({ no_proxy: "a.test, b.test", http_proxy: "p" }), [
    "a.test",
    "b.test",
    ...loopback,
  ]);
});

test("the stack is taken from a pulumi command", () => {
  for (const args of ["-s prod", "-sprod", "--stack prod", "--stack=prod", "-ys prod"])
    assert.equal(findStackArgument(`/bin/pulumi destroy --yes ${args}`.split(" ")), "prod");
  assert.equal(findStackArgument(["pulumi", "up"]), undefined);
  assert.equal(findStackArgument(["kubectl", "-s", "https://api.test"]), undefined);
});
