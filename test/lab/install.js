// Installs the package into a project outside the checkout, as a user would.
import fs from "node:fs";
import { join } from "node:path";
import { getOutput, startProcess } from "./lab.js";
import { LIBRARY_DIRECTORY } from "./stack.js";

const { devDependencies, peerDependencies } = JSON.parse(
  fs.readFileSync(join(LIBRARY_DIRECTORY, "package.json"), "utf8"),
);
const PEER_PACKAGES = Object.keys(peerDependencies).map((name) => `${name}@${devDependencies[name]}`);

/** The compiler and its settings in a project from `pulumi new typescript`. */
const COMPILER_PACKAGES = ["typescript@5", "@types/node@26"];
const TSCONFIG = {
  compilerOptions: {
    strict: true,
    outDir: "bin",
    target: "es2020",
    module: "commonjs",
    moduleResolution: "node",
    sourceMap: true,
    experimentalDecorators: true,
    pretty: true,
    noFallthroughCasesInSwitch: true,
    noImplicitReturns: true,
    forceConsistentCasingInFileNames: true,
  },
  files: ["index.ts"],
};

export const runCommand = (cwd, command, ...args) => getOutput(startProcess(command, args, { cwd }));

export async function packTarball(directory) {
  await runCommand(LIBRARY_DIRECTORY, "npm", "pack", "--ignore-scripts", "--pack-destination", directory);
  return join(directory, fs.globSync("pulumi-kubeadm-*.tgz", { cwd: directory })[0]);
}

/** Returns the URL of a new Git repository with the library's current files, committed or not. */
export async function createGitUrl(directory) {
  const repository = join(directory, "repository");
  fs.cpSync(LIBRARY_DIRECTORY, repository, {
    recursive: true,
    filter: (path) => !/\/(node_modules|dist|\.git|\.build)$/.test(path),
  });
  const script = "git init -q && git add . && git -c user.name=test -c user.email=test@example.com commit -qm package";
  await runCommand(repository, "bash", "-c", script);
  return `git+file://${repository}`;
}

export async function installPackage(directory, source, packageManager = "npm") {
  fs.writeFileSync(join(directory, "tsconfig.json"), JSON.stringify(TSCONFIG));
  const packages = [source, ...PEER_PACKAGES, ...COMPILER_PACKAGES];
  if (packageManager === "npm")
    return runCommand(directory, "npm", "install", "--prefer-offline", "--no-audit", "--no-fund", ...packages);
  fs.writeFileSync(join(directory, "pnpm-workspace.yaml"), "onlyBuiltDependencies: [pulumi-kubeadm]\n");
  return runCommand(directory, "npx", "--yes", "pnpm@10", "add", ...packages);
}
