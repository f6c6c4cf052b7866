import { isRecord } from "../lib/util/json.ts";

/** The app that the gate is middleware in. A front door has none. */
export interface Host {
  /** Whether the app names callers itself. */
  readonly identifies: boolean;
}

/** The upstream of a route that names none, and the route of a policy that has none. */
export const APP = "app";

type Tables = Partial<Record<"auth" | "limits" | "plans" | "upstreams", unknown>>;

const valuesOf = (table: unknown): unknown[] => (isRecord(table) ? Object.values(table) : []);
const memberOf = (table: unknown, key: string): unknown => isRecord(table) && table[key];

function hasBudget({ limits: global, plans, upstreams }: Tables): boolean {
  const limits = valuesOf(plans).flatMap((plan) => valuesOf(memberOf(plan, "limits")));
  return [...valuesOf(global), ...limits, memberOf(memberOf(upstreams, APP), "capacity")].some(
    (limit) => isRecord(limit) && (limit.tokens ?? limit.spend) !== undefined,
  );
}

/** A route for every path, open to whoever the policy has a plan for, and under all of its limits. */
export function appRoute(tables: Tables): object {
  const { auth } = tables;
  return {
    name: APP,
    path: "/*",
    public: isRecord(auth) && auth.anonymous !== undefined,
    reserve: hasBudget(tables) ? {} : undefined,
  };
}

/** Fills in what a host app's policy may leave unsaid. Anything malformed is left for the schema. */
export function withHostDefaults(input: unknown): unknown {
  if (!isRecord(input) || (valuesOf(input.plans).length === 0 && input.routes === undefined))
    return input;
  const { routes: written = [appRoute(input)], upstreams = {} } = input;
  if (!Array.isArray(written) || !isRecord(upstreams)) return input;
  const routes = written.map((route: unknown) =>
    isRecord(route) ? { ...route, upstream: route.upstream ?? APP } : route,
  );
  const needsApp = routes.some((route) => isRecord(route) && [route.upstream].flat().includes(APP));
  return { ...input, routes, upstreams: needsApp ? { [APP]: {}, ...upstreams } : upstreams };
}
