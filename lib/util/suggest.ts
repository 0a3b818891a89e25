import { distance } from "fastest-levenshtein";

/** Returns the candidate with the smallest edit distance to `word`, if it is within `maxDistance`. */
export function findClosestMatch(
  word: string,
  candidates: readonly string[],
  maxDistance = Math.max(2, word.length / 3),
): string | undefined {
  const scored = candidates.map((name) => ({ name, edits: distance(word.toLowerCase(), name.toLowerCase()) }));
  return scored.filter(({ edits }) => edits <= maxDistance && edits < word.length).sort((a, b) => a.edits - b.edits)[0]
    ?.name;
}

/** Returns the advice for a `word` that is not among `candidates`. */
export function formatSuggestion(word: string, candidates: readonly string[]): string {
  const match = findClosestMatch(word, candidates);
  if (match) return `Did you mean "${match}"?`;
  return candidates.length <= 25
    ? `Use one of: ${candidates.join(", ")}.`
    : "Check its spelling and nesting, or remove it.";
}
