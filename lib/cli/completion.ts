import { COMMANDS, GROUPS, type CommandSpec } from "./commands.ts";

/** In a list of candidates, it means that file paths are completed. */
const PATH_PLACEHOLDER = "/";

type CaseClause = [pattern: string, words: string[]];

/** The patterns match the words before the cursor, each with a space after it. */
function listCaseClauses({ name, argument, options = [] }: CommandSpec): CaseClause[] {
  const valueClauses = options.flatMap(({ flags, choices }): CaseClause[] => {
    const [flag, value] = flags.split(" ");
    return value ? [[`"${name} "*"${flag} "`, choices ?? (/^<(file|dir)/.test(value) ? [PATH_PLACEHOLDER] : [])]] : [];
  });
  const flags = [...options.map((option) => option.flags.split(" ")[0]!), "--help"];
  return [...valueClauses, [`"${name} "*`, [...(argument ? (argument.choices ?? [PATH_PLACEHOLDER]) : []), ...flags]]];
}

/** A `case` statement that is valid in both shells, and sets `candidates`. */
function renderCaseStatement(): string {
  const listNextWords = (prefix: string): string[] => [
    ...new Set(
      COMMANDS.flatMap(({ name }) => (name.startsWith(prefix) ? name.slice(prefix.length).split(" ", 1) : [])),
    ),
  ];
  const clauses = [
    ...COMMANDS.flatMap(listCaseClauses),
    ...Object.keys(GROUPS).map((group): CaseClause => [`"${group} "`, listNextWords(`${group} `)]),
    ['" "', [...listNextWords(""), "--help", "--version"]] satisfies CaseClause,
  ];
  const body = clauses.map(([pattern, words]) => `    ${pattern}) candidates="${words.join(" ")}" ;;\n`);
  return `  case "$previous_words " in\n${body.join("")}  esac`;
}

const SCRIPT_RENDERERS = {
  bash: (): string => `_pulumi_kubeadm() {
  local previous_words="\${COMP_WORDS[*]:1:COMP_CWORD-1}" current=\${COMP_WORDS[COMP_CWORD]} candidates=
${renderCaseStatement()}
  if [[ $candidates == ${PATH_PLACEHOLDER}* && $current != -* ]]; then
    COMPREPLY=()
  else
    COMPREPLY=($(compgen -W "\${candidates#${PATH_PLACEHOLDER}}" -- "$current"))
  fi
}
complete -o default -F _pulumi_kubeadm pulumi-kubeadm
`,
  zsh: (): string => `#compdef pulumi-kubeadm
_pulumi_kubeadm() {
  local previous_words="\${words[2,CURRENT-1]}" candidates=
${renderCaseStatement()}
  if [[ $candidates == ${PATH_PLACEHOLDER}* && $PREFIX != -* ]]; then
    _files
  else
    compadd -- \${=candidates#${PATH_PLACEHOLDER}}
  fi
}
if (( $#funcstack )) && [[ $funcstack[1] == _pulumi-kubeadm ]]; then
  _pulumi_kubeadm
else
  compdef _pulumi_kubeadm pulumi-kubeadm
fi
`,
};

export const run = ({ shell }: { shell: keyof typeof SCRIPT_RENDERERS }): string => SCRIPT_RENDERERS[shell]();
