import assert from "node:assert/strict";
import { test } from "node:test";
import { connectHost } from "../../../lib/host/connect.ts";
import { startSshServer } from "./ssh-server.js";
import { describeTransport } from "./transport-tests.js";

describeTransport({ transport: "builtin" });

test("a missing agent is an error of this machine", async (t) => {
  const { ssh } = await startSshServer(t);
  const login = { ...ssh, password: undefined, agentSocketPath: `${import.meta.dirname}/missing` };
  await assert.rejects(connectHost({ name: "w1", ssh: login }), { kind: "client" });
});
