import assert from "node:assert/strict";
import { test } from "node:test";
import { ApiError } from "../../../lib/clients/kubernetes.ts";
import { waitForServingCertificate } from "../../../lib/steps/kubernetes/serving.ts";

const createCsr = (name, node, certificate) => ({
  metadata: { name },
  spec: { username: `system:node:${node}` },
  status: { certificate },
});

test("an unreachable kubelet's unsigned requests are deleted, and the error names the approver's journal", async (t) => {
  t.mock.timers.enable({ apis: ["Date"] });
  const deletedNames = [];
  const client = {
    async requestText() {
      t.mock.timers.tick(16_000);
      throw new ApiError(500, "remote error: tls: internal error");
    },
    list: async () => [createCsr("signed", "w1", "pem"), createCsr("unsigned", "w1"), createCsr("other", "w2")],
    delete: async (path) => void deletedNames.push(path.split("/").at(-1)),
  };
  await assert.rejects(
    waitForServingCertificate(client, "w1", 10),
    /cannot reach the kubelet of w1: .*1 signed, 1 not\. .*journalctl -u pulumi-kubeadm-approve/,
  );
  assert.deepEqual(deletedNames, ["unsigned"]);
});

test("a forbidden proxy request is not retried", async () => {
  const error = new ApiError(403, "forbidden");
  await assert.rejects(waitForServingCertificate({ requestText: () => Promise.reject(error) }, "w1", 10), error);
});
