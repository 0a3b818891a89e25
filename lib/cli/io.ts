import { createReadStream } from "node:fs";
import { getErrorMessage, UserError, type Diagnostic } from "../util/errors.ts";
import { MAX_INPUT_BYTES } from "../util/read-yaml.ts";

/** The text of a file, or of standard input for `-`. Reading stops just past `MAX_INPUT_BYTES`, which the parser rejects. */
export async function readInput(file: string): Promise<string> {
  const chunks: Buffer[] = [];
  let sizeBytes = 0;
  try {
    for await (const chunk of (file === "-" ? process.stdin : createReadStream(file)) as AsyncIterable<Buffer>) {
      chunks.push(chunk);
      sizeBytes += chunk.length;
      if (sizeBytes > MAX_INPUT_BYTES) break;
    }
  } catch (cause) {
    throw new UserError(`${file} cannot be read: ${getErrorMessage(cause)}. Give a file, or - for standard input.`);
  }
  return Buffer.concat(chunks).toString();
}

export function printWarnings(warnings: Diagnostic[]): void {
  for (const { path, message } of warnings) console.error(`warning: ${path}: ${message}`);
}

export const formatUniqueLines = (items: string[]): string => [...new Set(items)].map((item) => `${item}\n`).join("");
