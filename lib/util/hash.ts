import { hash } from "node:crypto";

export const computeSha256 = (text: string): string => hash("sha256", text);

/** A short digest of a JSON value. It occurs in stored state and in rendered objects, so its form is fixed. */
export const computeDigest = (value: unknown): string => computeSha256(JSON.stringify(value)).slice(0, 16);
