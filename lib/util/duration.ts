const SECONDS_PER_UNIT = { ns: 1e-9, us: 1e-6, µs: 1e-6, ms: 1e-3, s: 1, m: 60, h: 3600 };
const DURATION_PART = /(\d+(?:\.\d*)?|\.\d+)(ns|us|µs|ms|s|m|h)/g;

export const isDuration = (text: string): boolean =>
  text === "0" || (text !== "" && text.replace(DURATION_PART, "") === "");

/** Converts a Go duration, such as "1h30m", to seconds. */
export function parseDurationSeconds(duration: string): number {
  return [...duration.matchAll(DURATION_PART)].reduce(
    (sum, [, count, unit]) => sum + Number(count) * SECONDS_PER_UNIT[unit as keyof typeof SECONDS_PER_UNIT],
    0,
  );
}
