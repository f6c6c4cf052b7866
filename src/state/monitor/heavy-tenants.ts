export const NAMED_TENANTS_MAX = 20;
const WEIGHED_TENANTS_MAX = 200;
const FADE_MS = 10 * 60_000;
/** How many times heavier a newcomer must be than the tenant that it replaces, so that names do not flap. */
const LEAD = 2;

export interface Weights {
  readonly atMs: number;
  readonly named: readonly string[];
  /** The tenants and their weights, heaviest first. */
  readonly tenants: readonly (readonly [tenant: string, weight: number])[];
}

export const NO_WEIGHTS: Weights = { atMs: 0, named: [], tenants: [] };

/** Adds traffic to weights that fade, and decides which tenants get a label of their own. */
export function weigh(before: Weights, traffic: Weights["tenants"], nowMs: number): Weights {
  const fade = Math.exp(-Math.max(0, nowMs - before.atMs) / FADE_MS);
  const weights = new Map(before.tenants.map(([tenant, weight]) => [tenant, weight * fade]));
  for (const [tenant, weight] of traffic) weights.set(tenant, (weights.get(tenant) ?? 0) + weight);

  const rankOf = ([tenant, weight]: readonly [string, number]): number =>
    before.named.includes(tenant) ? weight * LEAD : weight;
  const tenants = [...weights]
    .toSorted((a, b) => rankOf(b) - rankOf(a))
    .slice(0, WEIGHED_TENANTS_MAX);
  return { atMs: nowMs, tenants, named: tenants.slice(0, NAMED_TENANTS_MAX).map(([name]) => name) };
}

export function withoutTenant({ atMs, named, tenants }: Weights, tenant: string): Weights {
  return {
    atMs,
    named: named.filter((name) => name !== tenant),
    tenants: tenants.filter(([name]) => name !== tenant),
  };
}
