// Builds the released library, for tests that upgrade from it.
import fs from "node:fs";
import { join } from "node:path";
import { CACHE_DIRECTORY, ROOT, getOutput, startProcess } from "./lab.js";

/** The last commit that wrote state format 1. */
const RELEASE_COMMIT = "6f65bf4";

/** Returns the directory of the built release in the lab's cache, and builds it from Git history if it is missing. */
export async function buildRelease() {
  const releaseDirectory = join(CACHE_DIRECTORY, `release-${RELEASE_COMMIT}`);
  if (fs.existsSync(releaseDirectory)) return releaseDirectory;
  fs.mkdirSync(CACHE_DIRECTORY, { recursive: true });
  // The directory is renamed when it is complete, so that an interrupted build is never used.
  const buildDirectory = fs.mkdtempSync(`${releaseDirectory}-`);
  const script = `git -C "$1" archive ${RELEASE_COMMIT} | tar -x
    npm ci --ignore-scripts --prefer-offline --no-audit --no-fund
    npm run build`;
  try {
    await getOutput(
      startProcess("bash", ["-e", "-o", "pipefail", "-c", script, "bash", ROOT], { cwd: buildDirectory }),
    );
    fs.renameSync(buildDirectory, releaseDirectory);
  } finally {
    fs.rmSync(buildDirectory, { recursive: true, force: true });
  }
  return releaseDirectory;
}

if (import.meta.main) console.log(await buildRelease());
