import { test } from "node:test";
import { validateCluster } from "../../../lib/config/validate.ts";
import { assertDiagnostics } from "./helpers.js";

test("ssh.configFile needs the OpenSSH transport", () => {
  const validateSsh = (ssh) => validateCluster({ kubernetesVersion: "1.36.1", ssh });
  assertDiagnostics(validateSsh({ configFile: "ssh_config" }), { "ssh.configFile": /"openssh"/ });
  assertDiagnostics(validateSsh({ configFile: "ssh_config", transport: "openssh" }), {});
});
