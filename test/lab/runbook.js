// Runs the program and the commands of docs/runbook.md as they are written.
import assert from "node:assert/strict";
import fs from "node:fs";
import { join } from "node:path";
import { ROOT, runLab } from "./lab.js";

await runLab("internal", "ensure_tools", "age:age");

const PAGE = fs.readFileSync(join(ROOT, "docs/runbook.md"), "utf8");

function getCodeBlock(heading) {
  const section = PAGE.split(/^## /m).find((text) => text.startsWith(`${heading}\n`));
  assert.ok(section, `docs/runbook.md has no section "${heading}"`);
  return /^```\w+\n([^]*?)^```/m.exec(section)[1];
}

/** Gives `stack` the runbook's program, its variables for `store`, and the package's command. `backup` adds settings. */
export function prepareRunbookStack(stack, store, backup = {}) {
  const program = getCodeBlock("Prepare the program").replace(/^import .*|^export /gm, "");
  stack.code = {
    ...stack.code,
    before: `${program}\nObject.assign(args, backupArgs); Object.assign(args.backup, ${JSON.stringify(backup)});`,
  };
  fs.writeFileSync(stack.getPath("s3-ca.crt"), store.ca);
  fs.mkdirSync(stack.getPath("node_modules/.bin"));
  fs.symlinkSync("../pulumi-kubeadm/dist/cli/main.js", stack.getPath("node_modules/.bin/pulumi-kubeadm"));
  stack.env = {
    S3_ENDPOINT: store.endpoint,
    S3_BUCKET: store.bucket,
    S3_CA_FILE: stack.getPath("s3-ca.crt"),
    AWS_ACCESS_KEY_ID: store.accessKeyId,
    AWS_SECRET_ACCESS_KEY: store.secretAccessKey,
    npm_config_offline: "true",
  };
}

/** Runs each line of a section, after `editCommand`. Returns all `output`, and the `elapsedSeconds` of the last line. */
export async function runRunbookSection(stack, heading, editCommand = (command) => command) {
  const results = [];
  for (const command of getCodeBlock(heading).trim().split("\n").map(editCommand)) {
    const result = await stack.start(["bash", "-o", "pipefail", "-c", command]).done;
    assert.equal(result.code, 0, `${command}\n${result.output}`);
    results.push(result);
    if (command.includes("pulumi up")) await stack.saveKubeconfig();
  }
  return { output: results.map(({ output }) => output).join(""), elapsedSeconds: results.at(-1).elapsedSeconds };
}
