// Steps wait only through `sleep` and read the time only through `Date.now`, so fake timers control them.
export const sleep = (milliseconds: number): Promise<void> =>
  new Promise((resolve) => setTimeout(resolve, milliseconds));
