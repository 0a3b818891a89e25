// An in-process SSH server on loopback, which runs commands as the current user and forwards only to loopback.
import { spawn } from "node:child_process";
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import ssh2 from "ssh2";

export const generateSshKey = () =>
  generateKeyPairSync("ec", { namedCurve: "prime256v1" }).privateKey.export({ type: "sec1", format: "pem" });

export const HOST_KEY = generateSshKey();
export const getPublicKey = (privateKey) =>
  `ecdsa-sha2-nistp256 ${ssh2.utils.parseKey(privateKey).getPublicSSH().toString("base64")}`;

export function createTemporaryDirectory(t) {
  const directory = mkdtempSync(join(tmpdir(), "ssh-test-"));
  t.after(() => rmSync(directory, { recursive: true, force: true }));
  return directory;
}

/** Like sshd's, the command has no controlling terminal. */
function runCommand(channel, command, env) {
  const child = spawn("bash", ["--norc", "-c", command], { stdio: "pipe", detached: true, env });
  channel.pipe(child.stdin).on("error", () => undefined);
  channel.on("close", () => child.stdin.destroy());
  child.stdout.pipe(channel, { end: false });
  child.stderr.pipe(channel.stderr, { end: false });
  child.on("close", (status, signal) => {
    if (!channel.writable) return;
    channel.exit(status ?? signal);
    channel.end();
  });
}

/** ssh2's `reject` sends no description, so this writes the failure as OpenSSH does. */
export function rejectForwarding({ _protocol: protocol }, reject, description) {
  const CONNECT_FAILED = 2;
  protocol.channelOpenFail = (channel) => {
    delete protocol.channelOpenFail;
    protocol.channelOpenFail(channel, CONNECT_FAILED, description);
  };
  reject();
}

function forwardToLoopback(accept, rejectChannel, { destPort }, client) {
  const reject = () => rejectForwarding(client, rejectChannel, "Connection refused");
  const socket = connect(destPort, "127.0.0.1").once("error", reject);
  socket.once("connect", () => {
    const channel = accept();
    socket.off("error", reject).on("error", () => channel.end());
    channel.on("error", () => socket.destroy());
    socket.pipe(channel).pipe(socket);
  });
}

/** Starts a TCP server that the test closes at its end, and returns its port. */
export async function listenOnLoopback(t, server) {
  const sockets = new Set();
  server.on("connection", (socket) => sockets.add(socket.on("error", () => undefined)));
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return server.address().port;
}

/** Returns a loopback port on which this test has just stopped listening. */
export async function findClosedPort() {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/**
 * With `onForward: null`, forwarding is administratively prohibited, as with `AllowTcpForwarding no`. The first
 * `throttledCount` connections are dropped as under `MaxStartups`. `env` is the commands' environment.
 */
export async function startSshServer(t, options = {}) {
  const { onAuthentication, onForward = forwardToLoopback, maxSessions = 10, throttledCount = 0 } = options;
  const { env, sessionDelayMs = 0 } = options;
  const server = new ssh2.Server({ hostKeys: [HOST_KEY] }, (client) => {
    client.on("error", () => undefined);
    client.on("authentication", (context) => {
      if (onAuthentication) onAuthentication(context, client);
      else if (context.method === "password" && context.password === "secret") context.accept();
      else context.reject();
    });
    let sessionCount = 0;
    const startSession = (accept) =>
      accept()
        .on("exec", (acceptCommand, _, { command }) => runCommand(acceptCommand(), command, env))
        .on("close", () => sessionCount--);
    client.on("session", (accept, reject) => {
      if (sessionCount >= maxSessions) return reject();
      sessionCount++;
      if (sessionDelayMs) setTimeout(startSession, sessionDelayMs, accept);
      else startSession(accept);
    });
    if (onForward) client.on("tcpip", (...args) => onForward(...args, client));
  });
  const sockets = [];
  const port = await listenOnLoopback(
    t,
    createServer({ noDelay: true }, (socket) => {
      sockets.push(socket);
      if (sockets.length <= throttledCount) socket.end("Exceeded MaxStartups\r\n");
      else server.injectSocket(socket);
    }),
  );
  return {
    ssh: { host: "127.0.0.1", port, password: "secret", hostKey: getPublicKey(HOST_KEY), dialErrorLimit: 1 },
    countConnections: () => sockets.length,
    dropConnections: () => sockets.forEach((socket) => socket.destroy()),
  };
}
