// A simulated SSH connection: the `HostClient` that steps use, with its latency and its failures.
import { HostError } from "../../lib/host/errors.ts";
import { sleep } from "../../lib/util/clock.ts";
import { handleApiRequest } from "./api-server.js";
import { handleEtcdRequest } from "./etcd-gateway.js";
import { HOST_CHANGES, HOST_READS } from "./host-operations.js";
import { RESTORE_CHANGES } from "./host-restore.js";
import { canReach, getHostKey, getTlsIdentity } from "./machine.js";
import { canHandshake } from "./tls.js";

const CONNECT_TIMEOUT_MS = 10_000;
const REFUSED = { kind: "no-answer", reason: "connection refused" };
const SERVERS_BY_PORT = {
  2379: { component: "etcd", files: ["etcd/ca.crt", "etcd/server.crt"], handleRequest: handleEtcdRequest },
  6443: { component: "kube-apiserver", files: ["ca.crt", "apiserver.crt"], handleRequest: handleApiRequest },
};

const isReadRequest = ({ method = "GET", path }) => method === "GET" || /\/(range|status|list|keepalive)$/.test(path);

function deliverRequest(world, machine, credentials, { host, port }, request) {
  const serverMachine = host === "127.0.0.1" ? machine : world.machines[host];
  if (!canReach(machine, serverMachine)) return { kind: "no-answer", reason: "timed out", isTimeout: true };
  const server = SERVERS_BY_PORT[port];
  const files = serverMachine.processes[server?.component];
  if (!files) return REFUSED;
  if (!canHandshake(credentials, getTlsIdentity(files, ...server.files)))
    return { kind: "tls-error", reason: "unknown certificate authority" };
  return server.handleRequest(world, serverMachine, request);
}

/** `run` is the `SimulatedRun` that the step belongs to. */
export async function connectSimulatedHost(run, target) {
  const { world } = run;
  const machine = world.machines[target.ssh.host];
  const createError = (detail, kind) => new HostError(target, detail, kind);
  if (!machine?.isPoweredOn || !machine.isSshRunning) {
    await sleep(CONNECT_TIMEOUT_MS);
    throw createError("the SSH port does not answer", "no-answer");
  }
  if ((target.ssh.hostKey ?? getHostKey(machine)) !== getHostKey(machine))
    throw createError("its host key has changed", "host-key");

  const { bootCount } = machine;
  const locks = new Set();
  const connection = {
    isOpen: true,
    close: () => ((connection.isOpen = false), locks.forEach((release) => release())),
  };
  const call = (name, isChange, operation) =>
    run.performCall({
      description: `${name} on ${target.name}`,
      isChange,
      loseConnection: () => (connection.close(), createError("the connection was lost", "connection-lost")),
      isConnected: () => connection.isOpen && machine.isPoweredOn && machine.bootCount === bootCount,
      operation,
    });
  const context = { world, machine, monitor: run.monitor, target, createError };
  const bindOperations = (operations, isChange) =>
    Object.entries(operations).map(([name, operation]) => [
      name,
      (...args) => call(name, isChange, () => operation(context, ...args)),
    ]);

  async function sendRequest(credentials, endpoint, request) {
    if (!machine.isForwardingAllowed)
      throw createError("neither forwarding nor a relay can open a tunnel", "forwarding");
    const { isTimeout, ...result } = await call(
      `${request.method ?? "GET"} ${request.path}`,
      !isReadRequest(request),
      () => deliverRequest(world, machine, credentials, endpoint, request),
    );
    if (isTimeout) await sleep((request.timeoutSeconds ?? 10) * 1000);
    return result;
  }

  return {
    name: target.name,
    ssh: { ...target.ssh, hostKey: getHostKey(machine) },
    ...Object.fromEntries([
      ...bindOperations(HOST_READS, false),
      ...bindOperations({ ...HOST_CHANGES, ...RESTORE_CHANGES }, true),
    ]),
    createHttpsClient: (credentials) => ({ send: (endpoint, request) => sendRequest(credentials, endpoint, request) }),
    acquireLock: () =>
      call("acquireLock", false, async () => {
        const release = await run.acquireHostLock(machine);
        locks.add(release);
        return { [Symbol.asyncDispose]: async () => release() };
      }),
    [Symbol.dispose]: connection.close,
  };
}
