import type { Limit } from "../api/types.ts";

/** How many of a divided limit's counts its gauge shows. */
export const COUNTS_SHOWN = 5;

export type Count = NonNullable<Limit["fullest"]>["counts"][number];

/** Such as `key ci, model small-1`. */
export function describeWhose({ count_of, key_name }: Count): string {
  const facts = Object.entries(count_of).map(([fact, value]) => {
    if (value === null) return `calls with no ${fact}`;
    return `${fact} ${(fact === "key" && key_name) || value}`;
  });
  return facts.join(", ") || "newcomers together";
}

/** A limit with the figures of its fullest count, if the viewer is told of any. */
export function atFullest(limit: Limit): Limit {
  const [count] = limit.fullest?.counts ?? [];
  if (!count) return limit;
  const { size, remaining, held, debt, reset_ms } = count;
  return { ...limit, burst: size, remaining, held, debt, reset_ms };
}

/** Says whose figures `atFullest` gives, where they could be taken for everybody's. */
export function describeShownCount({ fullest, per }: Limit): string {
  if (!fullest) {
    const unknown = per.filter((fact) => ["session", "tool", "model"].includes(fact));
    return unknown.length > 0 ? `for calls with no ${unknown.join(" or ")}` : "";
  }
  const [count] = fullest.counts;
  const whose = count ? `fullest: ${describeWhose(count)}` : "no count is in use";
  return fullest.partial ? `${whose} (still looking)` : whose;
}
