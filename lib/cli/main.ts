#!/usr/bin/env node
import { Argument, Command, Option } from "commander";
import { UserError } from "../util/errors.ts";
import { COMMANDS, GROUPS, type CommandSpec } from "./commands.ts";
import { readPackageManifest } from "./packages.ts";

function registerCommand(program: Command, { name, load, summary, argument, options = [] }: CommandSpec): void {
  const command = name.split(" ").reduce((parent, word) => {
    const existing = parent.commands.find((child) => child.name() === word);
    return existing ?? parent.command(word).description(GROUPS[word] ?? summary);
  }, program);
  if (argument) {
    const positional = new Argument(
      argument.name.endsWith("...") ? `[${argument.name}]` : `<${argument.name}>`,
      argument.summary,
    );
    command.addArgument(argument.choices ? positional.choices(argument.choices) : positional);
  }
  for (const spec of options) {
    const option = new Option(spec.flags, spec.summary).default(spec.default).makeOptionMandatory(!!spec.isRequired);
    command.addOption(spec.choices ? option.choices(spec.choices) : option);
  }
  command.action(async () => {
    const [positional] = command.registeredArguments;
    const values = { ...command.opts(), ...(positional && { [positional.name()]: command.processedArgs[0] }) };
    process.stdout.write(await (await load()).run(values));
  });
}

const program = new Command("pulumi-kubeadm")
  .description("Tools for clusters that the pulumi-kubeadm library manages")
  .version(readPackageManifest("pulumi-kubeadm").version)
  .showHelpAfterError("Add --help for usage.");
for (const command of COMMANDS) registerCommand(program, command);

// A reader such as `head` may exit before the output ends.
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  if (error.code !== "EPIPE") throw error;
});

program.parseAsync().catch((error: unknown) => {
  console.error(error instanceof UserError ? `error: ${error.message}` : error);
  process.exitCode = 1;
});
