// Bundles lib/ as CommonJS into BUILD_DIR (default: dist), with its type declarations and the scripts that run on hosts.
// With --if-stale it builds only after a source has changed, and leaves type errors to `npm run lint`.
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import fs from "node:fs";
import { dirname, join, relative, resolve } from "node:path";

process.chdir(join(import.meta.dirname, ".."));

/** These run as processes of their own, once for each step or command. */
const EXECUTABLES = ["steps/runner", "cli/main", "clients/inspect-backup-main"];
const ENTRY_POINTS = ["index", ...EXECUTABLES].map((name) => `lib/${name}.ts`);
const HOST_SCRIPTS = "host/scripts";
/** Bundled to shorten start-up: unused code is dropped, and commander would start the ES module loader. */
const INLINED_PACKAGES = ["commander", "fastest-levenshtein", "ipaddr.js", "js-yaml", "zod"];

const packageJson = JSON.parse(fs.readFileSync("package.json", "utf8"));
const outputDirectory = resolve(process.env.BUILD_DIR ?? "dist");
const shouldSkipIfCurrent = process.argv.includes("--if-stale");
// Outside the output directory, so that it is not published.
const stampPath = join("node_modules/.cache/build", createHash("sha256").update(outputDirectory).digest("hex"));

const listFiles = (directory) =>
  fs.globSync("**", { cwd: directory }).filter((file) => fs.statSync(join(directory, file)).isFile());

function hashSources() {
  const sources = listFiles("lib").map((file) => join("lib", file));
  return [...sources, "tsconfig.json", "package.json", "package-lock.json", "scripts/build.js"]
    .sort()
    .reduce((hash, file) => hash.update(file).update(fs.readFileSync(file)), createHash("sha256"))
    .digest("hex");
}

/** Makes `import.meta.dirname` in lib/X mean X in the output directory, whichever chunk the module ends up in. */
const dirnamePlugin = {
  name: "dirname",
  setup(build) {
    build.onLoad({ filter: /\.ts$/ }, ({ path }) => {
      const expression = `__resolveOutputPath(${JSON.stringify(relative("lib", dirname(path)))})`;
      return { loader: "ts", contents: fs.readFileSync(path, "utf8").replaceAll("import.meta.dirname", expression) };
    });
  },
};

/**
 * Returns the JavaScript files as [path, content] pairs. Each `import()` gets its own chunk, so a step or command loads
 * only what it uses. esbuild splits only ES modules, so the chunks are converted to CommonJS afterwards.
 */
async function bundleSources() {
  const esbuild = await import("esbuild");
  const options = { platform: "node", target: "node26", logLevel: "warning" };
  const { outputFiles } = await esbuild.build({
    ...options,
    entryPoints: ENTRY_POINTS,
    outbase: "lib",
    outdir: outputDirectory,
    chunkNames: "chunks/[name]-[hash]",
    bundle: true,
    splitting: true,
    format: "esm",
    external: Object.keys({ ...packageJson.dependencies, ...packageJson.peerDependencies }).filter(
      (name) => !INLINED_PACKAGES.includes(name),
    ),
    plugins: [dirnamePlugin],
    write: false,
  });
  const convertChunk = async ({ path, text }) => {
    const relativePath = relative(outputDirectory, path);
    const rootPath = JSON.stringify(relative(dirname(path), outputDirectory));
    const preamble = [
      // The cache is in the package, since other users can write to the default one in the temporary directory.
      // If the package is read-only, the call has no effect.
      EXECUTABLES.some((name) => relativePath === join(`${name}.js`)) &&
        `require("node:module").enableCompileCache(require("node:path").join(__dirname, ${rootPath}, ".cache"));`,
      text.includes("__resolveOutputPath") &&
        `const __resolveOutputPath = (path) => require("node:path").join(__dirname, ${rootPath}, path);`,
      text.includes("import.meta.url") && 'const __fileUrl = require("node:url").pathToFileURL(__filename).href;',
    ];
    const { code } = await esbuild.transform(text, {
      ...options,
      format: "cjs",
      // The extension selects Node's semantics for default imports from CommonJS packages.
      sourcefile: `${relativePath}.mjs`,
      // `import()` becomes `require`, because the ES module loader adds half of Node's own start-up time.
      supported: { "dynamic-import": false },
      define: { "import.meta.filename": "__filename", "import.meta.url": "__fileUrl" },
      banner: ['"use strict";', ...preamble.filter(Boolean)].join("\n"),
    });
    return [relativePath, code];
  };
  return Promise.all(outputFiles.map(convertChunk));
}

/** Returns the declaration files that index.d.ts reaches, as [path, content] pairs. */
function generateDeclarations() {
  using directory = fs.mkdtempDisposableSync(`${stampPath}-`);
  const args = ["--outDir", directory.path, ...(shouldSkipIfCurrent ? ["--noCheck"] : [])];
  const { status } = spawnSync(process.execPath, ["node_modules/typescript7/bin/tsc", ...args], { stdio: "inherit" });
  if (status !== 0) throw new Error(`tsc exited with status ${status}.`);
  const paths = new Set(["index.d.ts"]);
  const declarations = [];
  for (const path of paths) {
    const content = fs
      .readFileSync(join(directory.path, path), "utf8")
      .replace(/(?<=from |import\(|import )"(\.[^"]*)\.[jt]s"/g, (_match, specifier) => {
        paths.add(join(dirname(path), `${specifier}.d.ts`));
        return `"${specifier}.js"`;
      });
    declarations.push([path, content]);
  }
  return declarations;
}

function renderLicenseNotices() {
  const notices = INLINED_PACKAGES.map((name) => {
    const [licensePath] = fs.globSync(`node_modules/${name}/LICENSE*`);
    return `The files in this directory include parts of ${name}, under this license:\n\n${fs.readFileSync(licensePath, "utf8")}`;
  });
  return notices.join("\n");
}

/** Marks the output as CommonJS. It also ends the root's package scope, so it repeats the names that resolve to itself. */
function renderPackageJson() {
  const { name, version } = packageJson;
  const exports = { ".": "./index.js", "./runner": "./steps/runner.js", "./package.json": "./package.json" };
  return `${JSON.stringify({ name, version, type: "commonjs", exports }, null, 2)}\n`;
}

async function buildPackage() {
  const files = new Map([
    ...(await bundleSources()),
    ...generateDeclarations(),
    ...listFiles(join("lib", HOST_SCRIPTS))
      .map((file) => join(HOST_SCRIPTS, file))
      .map((path) => [path, fs.readFileSync(join("lib", path))]),
    ["THIRD-PARTY-NOTICES.txt", renderLicenseNotices()],
    ["package.json", renderPackageJson()],
  ]);
  // BUILD_DIR may hold other files, so only the default directory is emptied.
  if (outputDirectory === resolve("dist")) fs.rmSync(outputDirectory, { recursive: true, force: true });
  for (const [path, content] of files) {
    fs.mkdirSync(dirname(join(outputDirectory, path)), { recursive: true });
    fs.writeFileSync(join(outputDirectory, path), content);
  }
  fs.chmodSync(join(outputDirectory, "cli/main.js"), 0o755);
}

const sourceHash = hashSources();
const isCurrent =
  fs.existsSync(outputDirectory) && fs.existsSync(stampPath) && fs.readFileSync(stampPath, "utf8") === sourceHash;
if (!(shouldSkipIfCurrent && isCurrent)) {
  fs.mkdirSync(dirname(stampPath), { recursive: true });
  fs.rmSync(stampPath, { force: true });
  try {
    await buildPackage();
    fs.writeFileSync(stampPath, sourceHash);
  } catch (error) {
    console.error(`The build failed: ${error.message.split("\n")[0]}`);
    process.exitCode = 1;
  }
}
