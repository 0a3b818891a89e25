// What both transports must do alike.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { generateKeyPairSync } from "node:crypto";
import { createServer as createHttpsServer } from "node:https";
import { createServer } from "node:net";
import { describe, test } from "node:test";
import ssh2 from "ssh2";
import { connectHost } from "../../../lib/host/connect.ts";
import {
  findClosedPort,
  generateSshKey,
  getPublicKey,
  listenOnLoopback,
  rejectForwarding,
  startSshServer,
} from "./ssh-server.js";

const OTHER_KEY = getPublicKey(generateSshKey());

/** A self-signed certificate for 127.0.0.1, and its key, in one PEM string. */
const generateCertificate = () =>
  execFileSync(
    "openssl",
    [
      ..."req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout - -subj /CN=test".split(" "),
      ...["-addext", "subjectAltName=IP:127.0.0.1"],
    ],
    { encoding: "utf8", stdio: "pipe" },
  );
const CERTIFICATE = generateCertificate();
const OTHER_CERTIFICATE = generateCertificate();
const CREDENTIALS = { ca: CERTIFICATE, cert: CERTIFICATE, key: CERTIFICATE };

function startHttpsServer(t, onRequest) {
  const server = createHttpsServer({ ...CREDENTIALS, requestCert: true }, (request, response) =>
    request.url === "/" ? response.writeHead(418).end("body") : onRequest(request),
  );
  return listenOnLoopback(t, server);
}
const RESPONSE = { kind: "response", status: 418, text: "body" };

const sendRequest = (host, port, request = { path: "/" }, credentials = CREDENTIALS) =>
  host.createHttpsClient(credentials).send({ host: "127.0.0.1", port }, request);

/** Declares the tests for the transport that the SSH `settings` select. */
export function describeTransport(settings) {
  const connect = (ssh, options) => connectHost({ name: "w1", ssh: { user: "root", ...ssh, ...settings } }, options);

  describe(settings.transport, { concurrency: 4 }, () => {
    test("a failure of the host's own SSH port has the kind that says what is known", async (t) => {
      const { ssh } = await startSshServer(t);
      const closingPort = await listenOnLoopback(
        t,
        createServer((socket) => socket.end()),
      );
      const silentPort = await listenOnLoopback(t, createServer());
      await assert.rejects(connect({ ...ssh, port: await findClosedPort() }), { kind: "no-answer" });
      await assert.rejects(connect({ ...ssh, port: closingPort }), { kind: "connection-lost", isThrottled: false });
      await assert.rejects(connect({ ...ssh, port: silentPort, perDialTimeout: 0.3 }), { kind: "connection-lost" });
      await assert.rejects(connect({ ...ssh, hostKey: OTHER_KEY }), (error) => {
        assert.equal(error.kind, "host-key");
        return error.message.includes(ssh.hostKey);
      });
      await assert.rejects(connect({ ...ssh, hostKey: undefined }), { kind: "host-key" });
      await assert.rejects(connect({ ...ssh, password: "wrong" }), { kind: "authentication" });
      await assert.rejects(connect({ ...ssh, password: undefined, privateKey: "not a key" }), { kind: "client" });
    });

    test("a disconnect after too many authentication attempts is an authentication error", async (t) => {
      const PROTOCOL_ERROR = 2;
      const { ssh } = await startSshServer(t, {
        onAuthentication: (_, client) => client._protocol.disconnect(PROTOCOL_ERROR),
      });
      await assert.rejects(connect(ssh), { kind: "authentication", message: /MaxAuthTries/ });
    });

    test("every failure of a bastion is a bastion error", async (t) => {
      const { ssh } = await startSshServer(t);
      const prohibiting = await startSshServer(t, { onForward: null });
      const dropping = await startSshServer(t, { onForward: () => dropping.dropConnections() });
      const withoutDns = await startSshServer(t, {
        onForward: (_accept, reject, _destination, client) =>
          rejectForwarding(client, reject, "Name or service not known"),
      });
      for (const proxy of [
        { ...ssh, port: await findClosedPort() },
        { ...ssh, hostKey: OTHER_KEY },
        { ...ssh, password: "wrong" },
        prohibiting.ssh,
        dropping.ssh,
        withoutDns.ssh,
      ])
        await assert.rejects(connect({ ...ssh, proxy }), { kind: "bastion" });
    });

    test("a working bastion passes on the host's own result", async (t) => {
      const { ssh } = await startSshServer(t);
      const waiting = await startSshServer(t, { onForward: () => undefined });
      const silentPort = await listenOnLoopback(t, createServer());
      await Promise.all([
        assert.rejects(connect({ ...ssh, perDialTimeout: 2, proxy: waiting.ssh }), { kind: "no-answer" }),
        assert.rejects(connect({ ...ssh, perDialTimeout: 2, port: silentPort, proxy: ssh }), {
          kind: "connection-lost",
        }),
      ]);
      await assert.rejects(connect({ ...ssh, port: await findClosedPort(), proxy: ssh }), { kind: "no-answer" });
      await assert.rejects(connect({ ...ssh, hostKey: OTHER_KEY, proxy: ssh }), { kind: "host-key" });
      await assert.rejects(connect({ ...ssh, password: "wrong", proxy: ssh }), { kind: "authentication" });
      const unpinned = { ...ssh, hostKey: undefined };
      using host = await connect(
        { ...unpinned, proxy: unpinned },
        { hostKeyPolicy: () => ({ trusted: [], revoked: [] }) },
      );
      assert.deepEqual([host.ssh.hostKey, host.ssh.proxy], [ssh.hostKey, ssh]);
    });

    test("a connection that sshd throttles does not count as an attempt", async (t) => {
      const { ssh, countConnections } = await startSshServer(t, { throttledCount: 1 });
      using host = await connect(ssh);
      assert.deepEqual([host.ssh.dialErrorLimit, countConnections()], [1, 2]);
    });

    test("a command's failure, its timeout and a lost connection are distinct", async (t) => {
      const { ssh, dropConnections } = await startSshServer(t);
      using host = await connect(ssh);
      for (const exitStatus of [3, 255])
        await assert.rejects(host.runUserCommand(`echo "$NODE_NAME"; exit ${exitStatus}`, "w1", 10), {
          kind: "command",
          detail: "w1",
          exitStatus,
        });
      await assert.rejects(host.runUserCommand("sleep 0.5", "w1", 0.1), { kind: "command", detail: /did not finish/ });
      dropConnections();
      await assert.rejects(host.runUserCommand("true", "w1", 10), { kind: "connection-lost" });
    });

    for (const [mode, serverOptions] of Object.entries({ allowed: {}, prohibited: { onForward: null } })) {
      if (mode === "allowed" && settings.transport === "openssh") continue;
      test(`with forwarding ${mode}, a request tells a response, silence, a rejected certificate and a lost connection apart`, async (t) => {
        const { ssh, dropConnections } = await startSshServer(t, serverOptions);
        const port = await startHttpsServer(t, ({ url, socket }) => {
          if (url === "/reset") socket.destroy();
          if (url === "/drop") dropConnections();
        });
        using host = await connect(ssh);
        const getKind = async (...args) => (await sendRequest(host, ...args)).kind;
        assert.deepEqual(await sendRequest(host, port), RESPONSE);
        assert.equal(await getKind(await findClosedPort()), "no-answer");
        assert.equal(await getKind(port, { path: "/reset" }), "no-answer");
        assert.equal(await getKind(port, { path: "/hang", timeoutSeconds: 0.2 }), "no-answer");
        assert.equal(await getKind(port, { path: "/" }, { ...CREDENTIALS, ca: OTHER_CERTIFICATE }), "tls-error");
        assert.equal(await getKind(port, { path: "/" }, { ca: CERTIFICATE }), "tls-error");
        await assert.rejects(sendRequest(host, port, { path: "/drop" }), { kind: "connection-lost" });
      });
    }

    test("a relay that is refused or starts late is never a server's silence", async (t) => {
      const port = await startHttpsServer(t);
      using refusingHost = await connect((await startSshServer(t, { onForward: null, maxSessions: 0 })).ssh);
      await assert.rejects(sendRequest(refusingHost, port), { detail: /sshd refuses to start a command/ });
      using slowHost = await connect((await startSshServer(t, { onForward: null, sessionDelayMs: 2100 })).ssh);
      assert.deepEqual(await sendRequest(slowHost, port, { path: "/", timeoutSeconds: 2 }), RESPONSE);
    });

    test("sessions beyond MaxSessions get another connection", async (t) => {
      const { ssh, countConnections } = await startSshServer(t, { onForward: null, maxSessions: 2 });
      const port = await startHttpsServer(t);
      using host = await connect(ssh);
      const responses = await Promise.all([1, 2, 3].map(() => sendRequest(host, port)));
      assert.deepEqual(responses, [RESPONSE, RESPONSE, RESPONSE]);
      await host.runUserCommand("true", "w1", 10);
      assert.equal(countConnections(), 2);
    });

    test("an encrypted OpenSSH key needs its passphrase", async (t) => {
      const { ssh } = await startSshServer(t, {
        onAuthentication: (context) => (context.method === "publickey" ? context.accept() : context.reject()),
      });
      const keyOptions = { bits: 256, passphrase: "phrase", cipher: "aes256-ctr", rounds: 1 };
      const login = {
        ...ssh,
        password: undefined,
        privateKey: ssh2.utils.generateKeyPairSync("ecdsa", keyOptions).private,
      };
      for (const privateKeyPassword of [undefined, "wrong"])
        await assert.rejects(connect({ ...login, privateKeyPassword }), { kind: "client", message: /ssh.privateKey/ });
      using host = await connect({ ...login, privateKeyPassword: "phrase" });
      assert.equal(host.ssh.hostKey, ssh.hostKey);
    });

    test("an encrypted PKCS#8 key logs in", async (t) => {
      const { privateKey, publicKey } = generateKeyPairSync("ed25519");
      const publicBytes = Buffer.from(publicKey.export({ format: "jwk" }).x, "base64url");
      const { ssh } = await startSshServer(t, {
        onAuthentication(context) {
          const { key, blob, signature } = context;
          const isValid =
            key?.data.includes(publicBytes) && (!signature || ssh2.utils.parseKey(key.data).verify(blob, signature));
          return isValid === true ? context.accept() : context.reject();
        },
      });
      const pem = privateKey.export({ type: "pkcs8", format: "pem", cipher: "aes-128-cbc", passphrase: "phrase" });
      const login = { ...ssh, password: undefined, privateKey: pem };
      await assert.rejects(connect(login), { kind: "client", message: /ssh.privateKey or its password/ });
      using host = await connect({ ...login, privateKeyPassword: "phrase" });
      assert.equal(host.ssh.privateKey, pem);
    });
  });
}
