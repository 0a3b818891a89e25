import assert from "node:assert/strict";
import { test } from "node:test";
import { createTestDirectory, runScript, writeFiles } from "./run-script.js";

/** The file `secret` stands for the Secret's data, and its checksum for the resourceVersion. */
const FAKE_COMMANDS = `
  run_kubectl() {
    case $1 in
      create) cat certificate ;;
      get) cksum <secret ;;
      patch) cat >secret && cksum <secret ;;
      delete) echo "deleted the pods" >&2 ;;
    esac
  }
  sync() { :; }
`;

test("self-hosted pods restart when their Secret changes, and not when the service restarts", async () => {
  const directory = createTestDirectory();
  const uploadAfterWriting = async (files) => {
    writeFiles(directory, files);
    const options = { directory, environment: { NODE_NAME: "cp1" } };
    const { exitCode, stderr } = await runScript("recover", `${FAKE_COMMANDS}\nupload_certificates`, options);
    assert.equal(exitCode, 0, stderr);
    return stderr.trim();
  };
  const initialFiles = { "standby/uploads": "certificate\n", certificate: "first", secret: "" };
  assert.equal(await uploadAfterWriting(initialFiles), "deleted the pods");
  assert.equal(await uploadAfterWriting({}), "");
  assert.equal(await uploadAfterWriting({ certificate: "second" }), "deleted the pods");
  assert.equal(await uploadAfterWriting({ secret: "" }), "deleted the pods");
});
