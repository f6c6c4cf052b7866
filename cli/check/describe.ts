import { REGIONS } from "../../src/lib/util/locations.ts";
import { globalLimitsOf } from "../../src/policy/global-plans.ts";
import { listChoices } from "../../src/policy/issue.ts";
import type { Plan } from "../../src/policy/plans.ts";
import type { Route, Target } from "../../src/policy/policy.ts";
import type { PolicyInput } from "../../src/policy/schema.ts";
import type { Upstream } from "../../src/policy/upstreams.ts";
import { countOf, indent, listAll } from "../words.ts";
import { describeCache } from "./describe-cache.ts";
import { describeAllowance, describeLimit, describeWhen } from "./describe-limit.ts";
import { describeListPrices } from "./prices.ts";
import type { Checked } from "./warnings.ts";

const PROTOCOLS: Record<Route["protocol"], string> = {
  http: "HTTP",
  mcp: "MCP",
  openai: "OpenAI's API",
  anthropic: "Anthropic's API",
  gemini: "Gemini's API",
};

type Line = string | false | undefined;

function present(lines: readonly Line[]): string[] {
  return lines.filter((line) => typeof line === "string");
}

function section(heading: string, lines: readonly Line[]): string[] {
  return [heading, ...present(lines).map(indent), ""];
}

function modelsOf(written: PolicyInput, name: string | undefined): string[] | undefined {
  const plan = name === undefined ? undefined : written.plans?.[name];
  return (
    plan && (plan.models === undefined ? modelsOf(written, plan.extends) : [plan.models].flat())
  );
}

function describePlan({ written, policy }: Checked, plan: Plan): string[] {
  const tenants = Object.entries(written.tenants ?? {}).filter(([, name]) => name === plan.name);
  const roles = present([
    policy.auth.default_plan === plan.name && "the default",
    policy.auth.anonymous === plan.name && "for callers without credentials",
    tenants.length > 0 && `for ${listAll(tenants.map(([tenant]) => tenant))}`,
  ]);
  const models = modelsOf(written, plan.name);
  const width = Math.max(...plan.limits.map(({ name }) => name.length));
  return section(`Plan ${plan.name}${roles.length > 0 ? ` (${roles.join("; ")})` : ""}`, [
    ...plan.limits.map((limit) => `${limit.name.padEnd(width)}  ${describeLimit(limit)}`),
    plan.limits.length === 0 && "It has no limits.",
    models && `It may call only the models ${listAll(models)}.`,
    plan.outputTokensMax !== undefined &&
      `A call puts out at most ${countOf(plan.outputTokensMax, "token")}.`,
    plan.weight !== 1 && `It has ${plan.weight} times the usual share of a busy upstream.`,
    plan.className && `It waits in class ${plan.className}.`,
  ]);
}

function describeGlobalLimits({ policy }: Checked): string[] {
  const limits = globalLimitsOf(policy);
  if (limits.length === 0) return [];
  const width = Math.max(...limits.map(({ name }) => name.length));
  return section(
    "Limits over all callers together (beyond one, the answer is 503)",
    limits.map((limit) => `${limit.name.padEnd(width)}  ${describeLimit(limit)}`),
  );
}

function describeCallers({ policy, isMiddleware }: Checked, route: Route): string {
  if (route.auth) {
    return `Callers send a shared secret in ${route.auth.header}, and tenant ${route.auth.tenant} pays.`;
  }
  const { jwt, anonymous, default_plan } = policy.auth;
  if (route.isPublic) {
    const terms = anonymous === undefined ? "no plan limits them" : `they are on plan ${anonymous}`;
    return `Anyone may call. Without credentials, ${terms}.`;
  }
  const credentials = present([
    jwt && "a JWT",
    policy.keySecrets.length > 0 && default_plan !== undefined && "an API key",
    isMiddleware && "to be identified by the app",
  ]);
  return `Callers need ${listChoices(credentials)}.`;
}

function describeTeams({ written }: Checked, { auth, facts }: Route): Line[] {
  const claims = auth ? undefined : written.auth?.jwt?.claims?.team;
  const sources = facts.team?.map(({ kind, name }) => `${kind}:${name}`);
  return [
    claims && `A JWT names its team in the claim ${listChoices([claims].flat())}.`,
    sources &&
      `A caller whose credential names no team may choose one, in ${listChoices(sources)}.`,
  ];
}

function describeFallback({ upstream, pool, model, outputTokensMax }: Target): string {
  return present([
    model && `model ${model} on`,
    pool ? "the pool" : `upstream ${upstream.name}`,
    outputTokensMax !== undefined && `with at most ${countOf(outputTokensMax, "output token")}`,
  ]).join(" ");
}

function describePool(pool: readonly Target[]): string {
  const total = pool.reduce((sum, { upstream }) => sum + upstream.weight, 0);
  const shares = pool.map(
    ({ upstream: { name, weight } }) => `${Math.round((100 * weight) / total)}% prefer ${name}`,
  );
  return `Of all tenants, ${listAll(shares)}. A request goes to another member when that one has no room.`;
}

function describeRoute(checked: Checked, route: Route, index: number): string[] {
  const { path = "/*", when } = checked.written.routes?.[index] ?? {};
  const [{ pool }, ...fallbacks] = route.choices;
  const destination = pool
    ? `a pool of ${listAll(pool.map(({ upstream }) => upstream.name))}`
    : `upstream ${route.upstream.name}`;
  const { jobs, refusal, cors } = route;
  return section(`Route ${route.name}: ${[path, ...describeWhen(when)].join(", ")}`, [
    `It goes to ${destination}, as ${PROTOCOLS[route.protocol]}.`,
    pool && describePool(pool),
    route.model &&
      `It sends the model ${route.model}, whichever the caller names. Plans, limits and prices go by that name.`,
    describeCallers(checked, route),
    ...describeTeams(checked, route),
    route.cost > 1 && `A call counts as ${countOf(route.cost, "request")}.`,
    route.reserve && "A call reserves a fixed amount of the budget.",
    route.className && `It waits in class ${route.className}.`,
    fallbacks.length > 0 && `It falls back to ${fallbacks.map(describeFallback).join(", then ")}.`,
    jobs && (jobs.isAlways ? "Every request becomes a job." : "A caller may ask for a job."),
    jobs?.isOrdered && "Each user's jobs run in order.",
    refusal === "in-band" && "A refusal is answered in-band, with status 200.",
    typeof refusal === "object" &&
      `A user over their own limit is answered with ${refusal.status}.`,
    route.cache && describeCache(route.cache),
    route.admitsOnError && "If a limit cannot be checked, the request is admitted.",
    cors && `Browsers may call it from ${listAll(cors.origins)}.`,
  ]);
}

function describeUpstream({ written }: Checked, upstream: Upstream): string[] {
  const { name, capacity, retries, location } = upstream;
  // As written, since an address may hold a secret.
  const { url, service, provider, prices = {} } = written.upstreams?.[name] ?? {};
  const address = url ?? (service ? `the service binding ${service}` : "the app's own handlers");
  const allowances = present([
    ...(capacity?.rates.map(describeAllowance) ?? []),
    capacity?.slots !== undefined && `${countOf(capacity.slots, "request")} in flight`,
  ]);
  return section(`Upstream ${name}: ${address}`, [
    ...allowances.map((allowance) => `All tenants share ${allowance}.`),
    ...(capacity?.classes ?? []).map(
      (it) =>
        `Class ${it.name} queues up to ${countOf(it.queueMax, "request")}, with ${countOf(it.reservedSlots, "slot")} reserved.`,
    ),
    capacity?.breaker &&
      `Its breaker opens after ${countOf(capacity.breaker.failures, "failure")} in a row.`,
    retries > 0 && `A failed call is retried at most ${countOf(retries, "time")}.`,
    capacity && location && `Its object is made in or near ${REGIONS[location]}, unless it exists.`,
    provider && describeListPrices(provider),
    Object.keys(prices).length > 0 && `It has prices for ${listAll(Object.keys(prices))}.`,
  ]);
}

function describeLocations({ written }: Checked): string[] {
  const entries = Object.entries(written.locations ?? {});
  if (entries.length === 0) return [];
  // In the order in which they are tried.
  const isPattern = (key: string): boolean => key.includes("*");
  const lines = entries
    .sort(([a], [b]) => Number(isPattern(a)) - Number(isPattern(b)))
    .map(([key, hint]) => {
      const whose = isPattern(key) ? `a tenant that matches ${key}` : `tenant ${key}`;
      return `The objects of ${whose} are made in or near ${REGIONS[hint] ?? hint}.`;
    });
  return section("Locations (the first that fits; objects that exist do not move)", [
    ...lines,
    !written.locations?.["*"] &&
      "Any other tenant's are made beside whoever first calls for it, which may be the operator.",
  ]);
}

/** Each plan, route, upstream and location in plain words. */
export function describePolicy(checked: Checked): string[] {
  const { policy } = checked;
  return [
    ...describeGlobalLimits(checked),
    ...policy.planNames.flatMap((name) => describePlan(checked, policy.plan(name))),
    ...policy.routes.flatMap((route, index) => describeRoute(checked, route, index)),
    ...[...policy.upstreams.values()].flatMap((upstream) => describeUpstream(checked, upstream)),
    ...describeLocations(checked),
  ];
}
