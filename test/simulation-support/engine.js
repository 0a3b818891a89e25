// The part of Pulumi's engine that orders steps and records them. State is an array of frozen records.
import { isDeepStrictEqual } from "node:util";
import { getCommandInputs, RUNNER_INTERPRETER } from "../../lib/state/command-inputs.ts";
import { encodeStash } from "../../lib/state/stash.ts";

const getResourceName = ({ node, suffix }) => `${node?.observed.node.name ?? "cluster"}-${suffix}`;

/** Converts a `PlannedResource` to the record that state holds once it has been applied. */
function createRecord(resource) {
  const name = getResourceName(resource);
  const outputs =
    resource.kind === "stash"
      ? { input: JSON.parse(JSON.stringify(encodeStash(resource.value))) }
      : {
          interpreter: RUNNER_INTERPRETER,
          create: resource.create,
          delete: resource.delete,
          ...getCommandInputs(resource.create ?? resource.delete, resource.step),
        };
  return {
    name,
    urn: `urn:pulumi:stack::project::kubeadm:index:Cluster$resource::${name}`,
    outputs,
    trigger: resource.trigger,
    dependsOn: resource.dependsOn.map(getResourceName),
    deletedWith: resource.deletedWith && getResourceName(resource.deletedWith),
  };
}

/** Runs at most `parallelism` tasks at once, each when `isReady`. After a failure it starts no more, and throws it. */
async function runTasks(items, parallelism, isReady, runTask) {
  const pending = new Set(items);
  const running = new Map();
  const errors = [];
  const isFinished = (item) => !pending.has(item) && !running.has(item);
  for (;;) {
    for (const item of pending) {
      if (errors.length > 0 || running.size >= parallelism || !isReady(item, isFinished)) continue;
      pending.delete(item);
      const task = runTask(item).catch((error) => errors.push(error));
      running.set(
        item,
        task.then(() => running.delete(item)),
      );
    }
    if (running.size === 0) break;
    await Promise.race(running.values());
  }
  if (errors.length > 0) throw errors[0];
}

/** A failed step leaves the previous record. A replaced record stays, marked, until its delete succeeds. */
async function applyResource(stack, resource, executeStep) {
  const record = createRecord(resource);
  const previous = stack.state.find(({ name, isReplaced }) => name === record.name && !isReplaced);
  const isReplacement = previous && previous.trigger !== record.trigger;
  const { stdout: previousOutput, ...previousInputs } = previous && !isReplacement ? previous.outputs : {};
  const { create } = record.outputs;
  const shouldRun = create && !isDeepStrictEqual(previousInputs, record.outputs);
  const stdout = shouldRun
    ? ((await executeStep(record.name, create, record.outputs, previousOutput)) ?? "")
    : previousOutput;
  stack.state = [
    ...stack.state.filter((other) => other !== previous),
    ...(isReplacement ? [Object.freeze({ ...previous, isReplaced: true })] : []),
    Object.freeze({ ...record, outputs: { ...record.outputs, stdout } }),
  ];
}

/** Deletes in waves. A record goes after every other deleted record that depends on it. */
async function deleteRecords(stack, records, executeStep, parallelism) {
  const deletedNames = records.map(({ name }) => name);
  for (let remaining = records; remaining.length > 0;) {
    const wave = remaining.filter(({ name }) => !remaining.some(({ dependsOn }) => dependsOn.includes(name)));
    await runTasks(
      wave,
      parallelism,
      () => true,
      async (record) => {
        const { name, outputs, deletedWith } = record;
        if (outputs.delete && !deletedNames.includes(deletedWith))
          await executeStep(name, outputs.delete, outputs, outputs.stdout);
        stack.state = stack.state.filter((other) => other !== record);
      },
    );
    remaining = remaining.filter((record) => !wave.includes(record));
  }
}

/** Brings `stack.state` to `resources`: creates and updates in dependency order, and then deletes. */
export async function applyResources(stack, resources, executeStep, parallelism) {
  await runTasks(
    resources,
    parallelism,
    ({ dependsOn }, isFinished) => dependsOn.every(isFinished),
    (resource) => applyResource(stack, resource, executeStep),
  );
  const names = resources.map(getResourceName);
  const obsolete = stack.state.filter(({ name, isReplaced }) => isReplaced || !names.includes(name));
  await deleteRecords(stack, obsolete, executeStep, parallelism);
}
