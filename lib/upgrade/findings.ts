/** One result of an upgrade check. */
export interface Finding {
  /** `unknown` means that the check could not be completed. It never counts as evidence. */
  severity: "error" | "warning" | "unknown";
  /** The name that `ignorePreflightErrors` takes, if the error can be ignored. */
  check?: string;
  message: string;
}

export const formatFinding = ({ check, message }: Finding): string => (check ? `[${check}] ${message}` : message);

const MAX_LISTED_ITEMS = 5;

export function formatList(items: string[]): string {
  const omittedCount = items.length - MAX_LISTED_ITEMS;
  return items.slice(0, MAX_LISTED_ITEMS).join(", ") + (omittedCount > 0 ? ` and ${omittedCount} more` : "");
}
