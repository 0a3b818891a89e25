// Writes docs/reference.md from the doc comments of the types in lib/config/types.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import prettier from "prettier";
import ts from "typescript";

const TYPES_PATH = join(import.meta.dirname, "../lib/config/types/index.ts");
export const REFERENCE_PATH = join(import.meta.dirname, "../docs/reference.md");

/** The types that the components take. The others follow in the order in which these mention them. */
const ROOTS = ["ClusterSettings", "ControlPlaneSettings", "WorkerSettings", "TokenSettings", "EtcdClusterSettings"];

const INTRODUCTION = `# Settings reference

<!-- Written by \`node scripts/reference.js\` from lib/config/types. -->

| Component | Takes |
| --- | --- |
| \`Cluster\` | ${renderLink("ClusterSettings")} |
| \`ControlPlaneNode\` | ${renderLink("ControlPlaneSettings")} and \`cluster\` |
| \`WorkerNode\` | ${renderLink("WorkerSettings")} and \`cluster\` |
| \`BootstrapToken\` | ${renderLink("TokenSettings")} and \`cluster\` |
| \`EtcdCluster\` | ${renderLink("EtcdClusterSettings")} |
`;

function renderLink(name) {
  return `[${name}](#${name.toLowerCase()})`;
}

const collapseWhitespace = (text) => text.replace(/\s+/g, " ").trim();
const renderRow = (cells) => `| ${cells.map((cell) => cell.replaceAll("|", "\\|")).join(" | ")} |`;

function loadExportedTypes() {
  const program = ts.createProgram([TYPES_PATH], { strict: true, types: [], lib: ["lib.es5.d.ts"] });
  const checker = program.getTypeChecker();
  const symbols = checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(TYPES_PATH)));
  return { checker, types: new Map(symbols.map((symbol) => [symbol.name, symbol])) };
}

export async function renderReference() {
  const { checker, types } = loadExportedTypes();
  const queue = new Set(ROOTS);
  const getSummary = (symbol) => collapseWhitespace(ts.displayPartsToString(symbol.getDocumentationComment(checker)));

  /** A type as it is written, with the project's own names as links. */
  const renderType = (node) =>
    collapseWhitespace(node.getText().replace(/\/\*\*.*?\*\//gs, ""))
      .replace(/^\| /, "")
      .replace(/[<[\]]/g, "\\$&")
      .replace(/(?<!")\b[A-Z]\w+/g, (name) => (types.has(name) ? (queue.add(name), renderLink(name)) : name));

  function renderPropertyRow(property) {
    const defaultTag = property.getJsDocTags(checker).find((tag) => tag.name === "default");
    const required = property.flags & ts.SymbolFlags.Optional ? "" : "required";
    return renderRow([
      `\`${property.name}\``,
      renderType(property.declarations[0].type),
      defaultTag ? `\`${ts.displayPartsToString(defaultTag.text)}\`` : required,
      getSummary(property),
    ]);
  }

  function renderBody(symbol) {
    const [declaration] = symbol.declarations;
    if (ts.isTypeAliasDeclaration(declaration)) return renderType(declaration.type);
    const properties = checker.getPropertiesOfType(checker.getDeclaredTypeOfSymbol(symbol));
    const head = [renderRow(["Property", "Type", "Default", "Meaning"]), renderRow(Array(4).fill("---"))];
    // Padding each cell to the widest would make the page four times as large.
    return ["<!-- prettier-ignore -->", ...head, ...properties.map(renderPropertyRow)].join("\n");
  }

  const sections = [INTRODUCTION];
  for (const name of queue) sections.push(`## ${name}`, getSummary(types.get(name)), renderBody(types.get(name)));
  return prettier.format(sections.join("\n\n"), {
    ...(await prettier.resolveConfig(REFERENCE_PATH)),
    filepath: REFERENCE_PATH,
  });
}

if (import.meta.main) renderReference().then((text) => writeFileSync(REFERENCE_PATH, text));
