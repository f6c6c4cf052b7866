import { listChoices } from "./issue.ts";

/** What matters of a limit to an `overflow`. */
export interface Linkable {
  readonly name: string;
  readonly meter: string | undefined;
  readonly shadow: boolean;
  readonly isLeaky: boolean;
  readonly overflow: string | undefined;
}

function circleFrom(start: Linkable, limits: readonly Linkable[]): string[] | undefined {
  const names = [start.name];
  for (let name = start.overflow; name !== undefined;) {
    if (names.includes(name)) return name === start.name ? [...names, name] : undefined;
    names.push(name);
    name = limits.find((it) => it.name === name)?.overflow;
  }
  return undefined;
}

/** Says what is wrong with a limit's `overflow`, among the limits of its plan. */
export function overflowFault(limit: Linkable, limits: readonly Linkable[]): string | undefined {
  if (limit.overflow === undefined) return undefined;
  const named = JSON.stringify(limit.overflow);
  const target = limits.find(({ name }) => name === limit.overflow);
  if (!target) {
    const fitting = limits.filter((it) => it.meter === limit.meter && it !== limit);
    const fix = fitting.length > 0 ? `use ${listChoices(fitting.map((it) => it.name))}, or ` : "";
    return `${named} names no limit of the plan; ${fix}define it, as in { ${limit.meter} = "0/total" }`;
  }
  const circle = circleFrom(limit, limits);
  if (circle) return `makes a circle (${circle.join(" → ")}); remove one overflow`;
  if (target.meter !== limit.meter)
    return `${named} counts ${target.meter}, and not ${limit.meter}; name a limit of the same meter`;
  if (target.shadow !== limit.shadow) return `${named} has another mode; give both the same`;
  return target.isLeaky
    ? `${named} is a leaky bucket, which only delays; name a balance`
    : undefined;
}
