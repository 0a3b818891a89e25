// Runs a program under Pulumi's mocks, and records what it registers.
import { mock } from "node:test";
import * as pulumi from "@pulumi/pulumi";

const STACK_TYPE = "pulumi:pulumi:Stack";

/** Removes the secret markers of RPC values and of an exported state. */
export const unwrapSecrets = (value) =>
  JSON.parse(JSON.stringify(value), (_, item) => {
    if (!pulumi.runtime.isRpcSecret(item)) return item;
    return item.plaintext === undefined ? item.value : JSON.parse(item.plaintext);
  });

export const getUrnName = (urn) => urn.split("::").at(-1);

/** The mock monitor keeps only the parent's own type in a URN, and the engine keeps the types of all ancestors. */
function createEngineUrn(parent, type, name) {
  const parentType = parent ? parent.split("::")[2] : STACK_TYPE;
  return `urn:pulumi:test::test::${parentType === STACK_TYPE ? "" : `${parentType}$`}${type}::${name}`;
}

function readRequest(request) {
  const inputs = request.getObject().toJavaScript();
  return {
    urn: createEngineUrn(request.getParent(), request.getType(), request.getName()),
    type: request.getType(),
    custom: request.getCustom(),
    inputs,
    outputs: { ...inputs, stdout: "" },
    aliasNames: request.getAliasesList().flatMap((alias) => alias.getSpec()?.getName() || []),
    dependencies: request.getDependenciesList(),
    deletedWith: request.getDeletedwith() || undefined,
    protect: request.getProtect(),
  };
}

/**
 * `state` lists the stack's resources before the run, and `call` replaces the mock that returns them. Resolves to the
 * registered resources by name, in the form of an exported state, the logged lines, and the result of `program`.
 */
export async function runProgram(program, { state = [], isPreview = false, call, organization } = {}) {
  const storedOutputs = Object.fromEntries(
    state.map(({ urn, type, outputs = {} }) => [urn, { type, outputs: unwrapSecrets(outputs) }]),
  );
  const mocks = {
    newResource: ({ name, inputs }) => ({ id: name, state: { ...inputs, stdout: "" } }),
    call: call ?? (() => ({ outputs: storedOutputs })),
  };
  await pulumi.runtime.setMocks(mocks, "test", "test", isPreview, organization);
  const resources = new Map();
  const monitor = pulumi.runtime.getMonitor();
  const registerResource = monitor.registerResource.bind(monitor);
  monitor.newUrn = createEngineUrn;
  monitor.registerResource = (request, callback) => {
    resources.set(request.getName(), readRequest(request));
    return registerResource(request, callback);
  };
  const logLines = [];
  using cleanup = new DisposableStack();
  for (const method of ["log", "warn"]) {
    const replacement = mock.method(console, method, (text) =>
      logLines.push(...text.replace(/^\w+: \[runtime\] /, "").split("\n")),
    );
    cleanup.defer(() => replacement.mock.restore());
  }
  const result = await program();
  await pulumi.runtime.waitForRPCs();
  return { resources, logLines, result };
}

/** The names of all resources that the resource `name` depends on, directly or not. */
export function listAncestors(resources, name, ancestors = new Set()) {
  for (const dependency of resources.get(name).dependencies.map(getUrnName))
    if (!ancestors.has(dependency)) listAncestors(resources, dependency, ancestors.add(dependency));
  return ancestors;
}
