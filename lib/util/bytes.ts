/** Formats a size with a binary unit, such as "1.5 GiB". */
export function formatBytes(sizeBytes: number): string {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const exponent = Math.min(Math.floor(Math.log2(Math.max(sizeBytes, 1)) / 10), units.length - 1);
  return `${Number((sizeBytes / 1024 ** exponent).toFixed(1))} ${units[exponent]}`;
}
