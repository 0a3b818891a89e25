// The commands that read every host of a cluster and change nothing.
import { rmSync } from "node:fs";
import { getOutput } from "../test/lab/lab.js";
import { measurePulumi } from "./profile.js";

async function timeCli(stack, ...args) {
  const done = stack.runCli(...args);
  await getOutput({ done });
  return (await done).elapsedSeconds;
}

/** `size` labels the rows. */
export async function timeReadOnlyCommands(stack, size) {
  const timePreview = async () => (await measurePulumi(stack, "preview")).elapsedSeconds;
  const rows = [
    [`preview of ${size} (s)`, await timePreview()],
    [`status of ${size} (s)`, await timeCli(stack, "status")],
    [`support-bundle of ${size} (s)`, await timeCli(stack, "support-bundle", "--output", "bundle.tar.gz")],
  ];
  rmSync(stack.getPath("bundle.tar.gz"));
  const { args } = stack;
  stack.args = { ...args, ssh: { ...args.ssh, transport: "openssh" } };
  rows.push([`preview of ${size} through OpenSSH (s)`, await timePreview()]);
  stack.args = args;
  return rows;
}
