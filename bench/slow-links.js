// Limits each host's link to 200 Mbit/s, and offers SSH with a round trip of 50 ms. The lab's kernel may lack netem, so a
// relay on each host's network makes the delay: this file, run as a script.
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { getHostNumber, getOutput, startInLab } from "../test/lab/lab.js";

const SLOW_SSH_PORT = 2222;
const ONE_WAY_DELAY_MS = 25;

function forwardWithDelay(from, to) {
  from.on("data", (chunk) => setTimeout(() => to.write(chunk), ONE_WAY_DELAY_MS));
  from.on("error", () => {}).on("close", () => setTimeout(() => to.end(), ONE_WAY_DELAY_MS));
}

/** Forwards `listenPort` to `targetPort` of the address that was dialled, and prints a line once it listens. */
function startDelayRelay(listenPort, targetPort) {
  const accept = (client) => {
    const sshd = connect({ host: client.localAddress, port: targetPort, noDelay: true });
    forwardWithDelay(client, sshd);
    forwardWithDelay(sshd, client);
  };
  createServer({ noDelay: true }, accept).listen(listenPort, "0.0.0.0", () => console.log("listening"));
}

/** Returns a function that ends the relays. */
async function throttleLinks(hosts) {
  const limitBandwidth = (device, host) =>
    getOutput(
      startInLab(`tc qdisc add dev ${device} root tbf rate 200mbit burst 256k latency 50ms`.split(" "), { host }),
    );
  await Promise.all(hosts.flatMap((host) => [limitBandwidth(`v${getHostNumber(host)}`), limitBandwidth("eth0", host)]));
  const relays = hosts.map((host) => startInLab(["node", import.meta.filename], { host }).child);
  await Promise.all(relays.map(({ stdout }) => once(stdout, "data")));
  return () => relays.forEach((child) => child.kill());
}

if (import.meta.main) startDelayRelay(SLOW_SSH_PORT, 22);
export { SLOW_SSH_PORT, startDelayRelay, throttleLinks };
