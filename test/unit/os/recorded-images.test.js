import assert from "node:assert/strict";
import { test } from "node:test";
import { REQUIRED_TOOLS } from "../../../lib/os/family.ts";
import { planOnImage } from "./plan-on-image.js";
import { RECORDED_IMAGES } from "./recorded-images.js";

/** The tools that are absent unless a package with such a name is installed. Every record has the other tools. */
const PACKAGE_PATTERNS = { curl: /^curl/, iptables: /^iptables/, openssl: /^openssl/ };

/** The family, followed by the packages to install. */
const EXPECTED_SETUPS = {
  "Ubuntu 22.04": ["Debian"],
  "Ubuntu 24.04": ["Debian"],
  "RHEL 8": ["Red Hat", "iptables"],
  "RHEL 9": ["Red Hat", "iptables-nft"],
  "Rocky 8": ["Red Hat"],
  "Rocky 9": ["Red Hat"],
  "AlmaLinux 10": ["Red Hat"],
  "Oracle Linux 9": ["Red Hat"],
  "Oracle Linux 10": ["Red Hat"],
  "Amazon Linux 2023": ["Red Hat", "iptables-nft"],
  "Fedora 32": ["Red Hat", "iptables-nft"],
  "SLES 15": ["SUSE"],
  "openSUSE Leap 16": ["SUSE", "openssl", "iptables"],
  "Fedora CoreOS 45": ["Fedora CoreOS"],
  "Flatcar 4757": ["Flatcar"],
};

for (const [name, { packages, ...facts }] of Object.entries(RECORDED_IMAGES))
  test(`${name}, as recorded, passes preflight`, async () => {
    const missingTools = Object.keys(PACKAGE_PATTERNS).filter(
      (tool) => !packages.some((packageName) => PACKAGE_PATTERNS[tool].test(packageName)),
    );
    const { errors, family, setup } = await planOnImage({ ...facts, missingTools: missingTools.join(" ") });
    assert.deepEqual([errors, family, ...(setup.packages ?? [])], ["", ...EXPECTED_SETUPS[name]]);
  });

/** These records have every tool. With `true`, they also have the packages of the kernel modules. */
const HAS_MODULE_PACKAGES = {
  "Ubuntu 24.04": true,
  "Rocky 8": false,
  "Rocky 9": false,
  "AlmaLinux 10": true,
  "Oracle Linux 10": true,
  "SLES 15": false,
};

for (const [name, hasModulePackages] of Object.entries(HAS_MODULE_PACKAGES))
  test(`a minimal ${name} gets only packages that exist on the recorded machine`, async () => {
    const { packages, ...facts } = RECORDED_IMAGES[name];
    const { setup } = await planOnImage({
      ...facts,
      missingTools: REQUIRED_TOOLS.join(" "),
      ...(hasModulePackages && { unloadedModules: "ip_set", moduleFiles: "" }),
    });
    const names = setup.packages.map((packageName) => packageName.replace(`-${facts.kernelRelease}`, ""));
    assert.deepEqual(new Set(names).difference(new Set(packages)), new Set());
    assert.equal(
      names.some((packageName) => packageName.includes("modules")),
      hasModulePackages,
    );
  });
