// Usage: node replay-server.js RECORDING_FILE
// The stand-in workers: one SSH server that answers the request for a host's facts with those recorded for the address
// that was dialled, and one HTTPS server that answers for their kubelets.
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import ssh2 from "ssh2";
import { START_MARKER } from "../lib/host/remote-shell.ts";
import { startDelayRelay } from "./slow-links.js";

const UNDELAYED_SSH_PORT = 2222;
const { hostKey, kubeletCredentials, factsByAddress } = JSON.parse(readFileSync(process.argv[2], "utf8"));

function replayFacts(channel, command, address) {
  const scriptLength = Number(/head -c (\d+)/.exec(command)[1]);
  let script = Buffer.alloc(0);
  channel.write(START_MARKER);
  channel.on("data", (chunk) => {
    script = Buffer.concat([script, chunk]);
    if (script.length < scriptLength) return;
    const isFactsRequest = script.includes("\n'gather_facts' ");
    const facts = { ...factsByAddress[address], clock: String(Math.floor(Date.now() / 1000)) };
    if (isFactsRequest) channel.write(`${Object.entries(facts).flat().join("\0")}\0`);
    else channel.stderr.write("a stand-in worker only reports its facts");
    channel.exit(isFactsRequest ? 0 : 1);
    channel.end();
  });
}

// A connection to a local address has that address as its source too.
const sshServer = new ssh2.Server({ hostKeys: [hostKey] }, (client, { ip }) => {
  client.setNoDelay(true);
  client.on("authentication", (context) => (context.method === "publickey" ? context.accept() : context.reject()));
  client.on("session", (accept) =>
    accept().on("exec", (acceptCommand, _reject, { command }) => replayFacts(acceptCommand(), command, ip)),
  );
  client.on("error", () => {});
});
sshServer.listen(UNDELAYED_SSH_PORT, "0.0.0.0", () => startDelayRelay(22, UNDELAYED_SSH_PORT));
createServer(kubeletCredentials, (_request, response) => response.end("ok")).listen(10250);
