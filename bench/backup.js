// A backup and a restore of one etcd member, at two sizes.
import { generateX25519Identity, identityToRecipient } from "age-encryption";
import { recreateHosts, runOnHost } from "../test/lab/lab.js";
import { declareLargeEtcd, growDatabase } from "../test/lab/large-etcd.js";
import { startS3Store } from "../test/lab/s3.js";
import { measurePulumi } from "./profile.js";
import { createStack } from "./stack.js";

const SIZES_MB = [50, 500];

async function benchmarkBackup() {
  await recreateHosts(["e1"]);
  const identity = await generateX25519Identity();
  const backup = { schedule: "yearly", recipients: [await identityToRecipient(identity)], s3: await startS3Store() };
  const stack = await createStack();
  const timeUp = async (restore) => {
    declareLargeEtcd(stack, { backup, restore });
    return (await measurePulumi(stack, "up", "--yes")).elapsedSeconds;
  };
  await timeUp();
  const rows = [];
  let valueCount = 0;
  for (const sizeMb of SIZES_MB) {
    valueCount = await growDatabase(valueCount, sizeMb * 1e6);
    const startTime = performance.now();
    await runOnHost("e1", "systemctl start pulumi-kubeadm-backup");
    rows.push([`back up and upload ${sizeMb} MB (s)`, (performance.now() - startTime) / 1000]);
    const restore = { id: `restore-${sizeMb}`, from: `s3://${backup.s3.bucket}/latest`, identity };
    rows.push([`restore ${sizeMb} MB from the bucket (s)`, await timeUp(restore)]);
  }
  stack.remove();
  return rows;
}

export const BACKUP_BENCHMARKS = { backup: benchmarkBackup };
