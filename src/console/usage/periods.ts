/** A span of usage, as its name and the parameters that ask for it. */
export interface Period {
  readonly name: string;
  readonly query: { interval: string; from?: string; to?: string };
}

/** How many months of usage the gateway keeps. */
const MONTHS_KEPT = 13;
const monthName = new Intl.DateTimeFormat("en", {
  month: "long",
  year: "numeric",
  timeZone: "UTC",
});

/** The months that are kept, newest first, by ids such as `2026-01`. */
export function months(): Record<string, Period> {
  const now = new Date();
  const startOf = (ago: number): Date =>
    new Date(Date.UTC(now.getUTCFullYear(), now.getUTCMonth() - ago));
  return Object.fromEntries(
    Array.from({ length: MONTHS_KEPT }, (_, ago) => {
      const [from, to] = [startOf(ago).toISOString(), startOf(ago - 1).toISOString()];
      const name = monthName.format(startOf(ago)) + (ago === 0 ? " so far" : "");
      return [from.slice(0, "2026-01".length), { name, query: { interval: "month", from, to } }];
    }),
  );
}

export function namesOf(periods: Record<string, Period>): Record<string, string> {
  return Object.fromEntries(Object.entries(periods).map(([id, { name }]) => [id, name]));
}
