import { createRequire } from "node:module";

export interface PackageManifest {
  version: string;
  /** The plugin that a Pulumi provider's package runs. */
  pulumi?: { name: string; version: string };
}

/** The `package.json` of this library, or of a package that is installed beside it. */
export const readPackageManifest = (name: string): PackageManifest =>
  createRequire(import.meta.url)(`${name}/package.json`) as PackageManifest;
