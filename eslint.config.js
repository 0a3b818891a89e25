import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";
import ts from "typescript-eslint";

const BASE = ["util", "config"];
const RENDERING = [...BASE, "os", "pki", "render", "addons"];
const PURE = [...RENDERING, "kubeadm-config", "state", "policy", "plan"];

/** For each directory of lib/: the directories that it may import, those that it may import types from, and single files. */
const LAYERS = {
  util: { values: [] },
  config: { values: ["util"] },
  "kubeadm-config": { values: BASE },
  pki: { values: BASE },
  os: { values: BASE },
  render: { values: [...BASE, "os"] },
  addons: { values: [...BASE, "render"] },
  state: { values: RENDERING, types: ["policy", "host"] },
  policy: { values: [...RENDERING, "state"], types: ["host"] },
  // join-script.ts only renders a string, and opens no connection.
  plan: { values: [...RENDERING, "state", "policy"], types: ["host"], files: ["host/join-script.ts"] },
  host: { values: [...BASE, "os"], types: ["state"] },
  clients: { values: [...BASE, "host"], types: ["policy"] },
  steps: { values: [...PURE, "host", "clients"] },
  upgrade: { values: [...PURE, "host", "clients", "steps"] },
  cli: { values: [...PURE, "host", "clients", "steps", "upgrade"] },
  components: { values: [...PURE, "host", "clients", "steps", "upgrade"] },
};

function createImportRules([layer, { values, types = [], files = [] }]) {
  const forbiddenLayers = Object.keys(LAYERS).filter((other) => other !== layer && !values.includes(other));
  const patterns = forbiddenLayers.map((other) => ({
    regex: `^(\\.\\./)+${files.map((file) => `(?!${RegExp.escape(file)}$)`).join("")}${other}/`,
    allowTypeImports: types.includes(other),
    message: `lib/${layer} may not depend on lib/${other}.`,
  }));
  if (layer !== "components")
    patterns.push({ regex: "^@pulumi/", allowTypeImports: true, message: "Only lib/components loads Pulumi." });
  if (layer !== "util") patterns.push({ regex: "^js-yaml$", message: "Use lib/util/yaml.ts." });
  return { files: [`lib/${layer}/**`], rules: { "@typescript-eslint/no-restricted-imports": ["error", { patterns }] } };
}

const UNUSED_VARIABLE_OPTIONS = { ignoreRestSiblings: true, argsIgnorePattern: "^_", ignoreUsingDeclarations: true };

export default defineConfig(
  { ignores: ["**/dist/", ".build/", "test/fixtures/"] },
  js.configs.recommended,
  {
    languageOptions: { globals: globals.nodeBuiltin },
    rules: { eqeqeq: "error", "prefer-const": "error", "no-unused-vars": ["error", UNUSED_VARIABLE_OPTIONS] },
  },
  { files: ["**/*.cjs"], languageOptions: { globals: globals.node } },
  {
    files: ["test/**/*.js"],
    rules: {
      "no-restricted-syntax": [
        "error",
        {
          selector:
            ":not(AwaitExpression, ReturnStatement, ArrowFunctionExpression) > CallExpression[callee.object.name='fc'][callee.property.name=/^(assert|check|sample|statistics)$/]",
          message: "This call returns a promise. Await or return it, or a false property passes.",
        },
      ],
    },
  },
  {
    files: ["**/*.ts"],
    extends: [ts.configs.recommended],
    rules: { "@typescript-eslint/no-unused-vars": ["error", UNUSED_VARIABLE_OPTIONS] },
  },
  {
    files: ["lib/**/*.ts"],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
    rules: {
      "@typescript-eslint/no-floating-promises": "error",
      "@typescript-eslint/await-thenable": "error",
      "@typescript-eslint/explicit-module-boundary-types": "error",
    },
  },
  Object.entries(LAYERS).map(createImportRules),
);
