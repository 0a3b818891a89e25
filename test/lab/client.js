// Runs in a node's network namespace until its standard input ends. It writes numbered ConfigMaps, calls a Service,
// and prints statistics. Every request has a new connection and no retry, so every transient failure is counted.
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { setTimeout as sleep } from "node:timers/promises";
import { createSecureContext } from "node:tls";

const { server, namePrefix, serviceAddress, credentialsFile, serviceAccountDirectory } = JSON.parse(process.argv[2]);
const statistics = { writtenNames: [], writeErrors: [], serviceErrors: [], slowestWriteMs: 0 };
let isRunning = true;

const sendRequest = (protocol, url, options, body) =>
  new Promise((resolve, reject) => {
    const requestOptions = { ...options, agent: false, signal: AbortSignal.timeout(15000) };
    const request = protocol.request(url, requestOptions, (response) => {
      response
        .resume()
        .on("end", () => (response.statusCode < 300 ? resolve() : reject(new Error(`status ${response.statusCode}`))));
    });
    request.on("error", reject).end(body);
  });

/** Creating a TLS context costs more CPU than the request does. */
const fixedCredentials = { secureContext: createSecureContext(JSON.parse(readFileSync(credentialsFile, "utf8"))) };

/** Called for each request, because a pod's token and CA change during a rotation. */
function readCredentials() {
  if (!serviceAccountDirectory) return fixedCredentials;
  const readFile = (name) => readFileSync(`${serviceAccountDirectory}/${name}`, "utf8");
  return { ca: readFile("ca.crt"), headers: { authorization: `Bearer ${readFile("token")}` } };
}

const recordError = (errors, error) => errors.push(`${new Date().toISOString()} ${error.message}`);

async function writeConfigMaps() {
  for (let index = 0; isRunning; index++, await sleep(200)) {
    const name = `${namePrefix}-${index}`;
    const startTime = Date.now();
    const options = { method: "POST", ...readCredentials() };
    const url = `${server}/api/v1/namespaces/default/configmaps`;
    await sendRequest(https, url, options, JSON.stringify({ metadata: { name } })).then(
      () => statistics.writtenNames.push(name),
      (error) => recordError(statistics.writeErrors, error),
    );
    statistics.slowestWriteMs = Math.max(statistics.slowestWriteMs, Date.now() - startTime);
  }
}

async function callService() {
  for (; isRunning && serviceAddress; await sleep(200))
    await sendRequest(http, `http://${serviceAddress}/`).catch((error) => recordError(statistics.serviceErrors, error));
}

process.stdin.resume().on("end", () => (isRunning = false));
await Promise.all([writeConfigMaps(), callService()]);
console.log(JSON.stringify(statistics));
