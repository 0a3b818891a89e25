import assert from "node:assert/strict";
import { createPublicKey, generateKeyPairSync } from "node:crypto";
import { test } from "node:test";
import ssh2 from "ssh2";
import { classifySocketError } from "../../../lib/host/builtin-dial.ts";
import { DroppedConnectionError, HostError } from "../../../lib/host/errors.ts";
import { readPrivateKey } from "../../../lib/host/private-key.ts";
import { retryDial } from "../../../lib/host/ssh-dial.ts";

const TARGET = { name: "w1", ssh: { host: "192.0.2.1" } };
const parsePrivateKey = (privateKey) => ssh2.utils.parseKey(readPrivateKey({ ...TARGET, ssh: { privateKey } }));

test("a socket error of this machine is not the host's silence", () => {
  for (const code of ["ENETUNREACH", "ENOTFOUND", "EAI_AGAIN", "EMFILE"])
    assert.equal(classifySocketError({ code }), "client");
  for (const code of ["ECONNREFUSED", "EHOSTUNREACH", "ETIMEDOUT"])
    assert.equal(classifySocketError({ code }), "no-answer");
  assert.equal(
    classifySocketError(new AggregateError([{ code: "ENETUNREACH" }, { code: "ECONNREFUSED" }])),
    "no-answer",
  );
});

test("a private key is read with any line endings and indentation", () => {
  const { private: key } = ssh2.utils.generateKeyPairSync("ecdsa", { bits: 256 });
  for (const lineEnding of ["\r\n", "\r", "  \n", "\n    "])
    assert.ok(parsePrivateKey(`\uFEFF${key.replaceAll("\n", lineEnding)}`).equals(key), JSON.stringify(lineEnding));
});

test("a PKCS#8 key of each type that SSH has is converted", () => {
  const exportPkcs8 = (key) => key.export({ type: "pkcs8", format: "pem" });
  for (const args of [["rsa", { modulusLength: 1024 }], ["ec", { namedCurve: "P-384" }], ["ed25519"]]) {
    const { privateKey, publicKey } = generateKeyPairSync(...args);
    const parsedKey = parsePrivateKey(`\uFEFF${exportPkcs8(privateKey).replaceAll("\n", "\r\n")}`);
    assert.ok(createPublicKey(parsedKey.getPrivatePEM()).equals(publicKey), args[0]);
  }
  assert.throws(() => parsePrivateKey(exportPkcs8(generateKeyPairSync("x25519").privateKey)), /this one is x25519/);
});

test("how often a dial is repeated depends on its failure and on dialErrorLimit", async (t) => {
  t.mock.timers.enable({ apis: ["setTimeout", "Date"] });
  t.mock.method(Math, "random", () => 0.5);
  /** Returns the time of each attempt in seconds. The 30th succeeds. */
  async function listAttemptTimes(error, attemptLimit) {
    const startMs = Date.now();
    const times = [];
    let isSettled = false;
    const dial = async () => times.push((Date.now() - startMs) / 1000) === 30 || Promise.reject(error);
    const markSettled = () => (isSettled = true);
    retryDial(dial, attemptLimit).then(markSettled, markSettled);
    for (; !isSettled; t.mock.timers.runAll()) await new Promise(setImmediate);
    return times;
  }
  const noAnswer = new HostError(TARGET, "", "no-answer");
  const throttledBastion = new HostError(TARGET, "", "bastion", { cause: new DroppedConnectionError(TARGET, true) });
  assert.deepEqual(await listAttemptTimes(noAnswer), [0, 0.5]);
  assert.equal((await listAttemptTimes(noAnswer, -1)).length, 30);
  assert.deepEqual(await listAttemptTimes(new HostError(TARGET, "", "authentication"), -1), [0]);
  assert.deepEqual(await listAttemptTimes(new DroppedConnectionError(TARGET, false)), [0, 0.5, 1.5, 3.5, 7.5]);
  const throttledTimes = await listAttemptTimes(throttledBastion, 1);
  assert.deepEqual([throttledTimes.length, throttledTimes.at(-1)], [20, 127.5]);
});
