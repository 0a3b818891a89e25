// A recovery from the bucket into a new stack on new hosts, beside creating the same cluster.
import { generateX25519Identity, identityToRecipient } from "age-encryption";
import { bootHosts, recreateHosts, runLab } from "../test/lab/lab.js";
import { startS3Store } from "../test/lab/s3.js";
import { declareLayout } from "../test/lab/scenario.js";
import { getCpuRows, profileUp } from "./profile.js";
import { createStack } from "./stack.js";

const OLD_HOSTS = ["cp1", "w1"];
const NEW_HOSTS = ["cp2", "w2"];

async function profileNewStack(hosts, args) {
  const stack = await createStack({ ...declareLayout(hosts), ...args });
  return profileUp(stack, hosts).finally(() => stack.remove());
}

async function timeRecovery() {
  await recreateHosts(OLD_HOSTS);
  const identity = await generateX25519Identity();
  const backup = { recipients: [await identityToRecipient(identity)], s3: await startS3Store() };
  // It uploads an archive once the cluster is ready.
  const create = await profileNewStack(OLD_HOSTS, { backup });
  await runLab("wipe", ...OLD_HOSTS);
  await bootHosts(NEW_HOSTS);
  const restore = { id: "recovery", from: `s3://${backup.s3.bucket}/latest`, identity };
  const recovery = await profileNewStack(NEW_HOSTS, { backup, restore });
  return [
    ["create 1+1 with uploads (s)", create.elapsedSeconds],
    ...create.phaseRows,
    ...getCpuRows(create.cpuSeconds),
    ["recover 1+1 in a new stack, against that create (s)", recovery.elapsedSeconds, create.elapsedSeconds],
    ...recovery.phaseRows,
    ...getCpuRows(recovery.cpuSeconds),
  ];
}

export const RECOVERY_BENCHMARKS = { recovery: timeRecovery };
