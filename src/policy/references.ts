import { COUNT_METERS, RATE_METERS } from "../core/limits/limit.ts";
import { isRecord, type JsonRecord } from "../lib/util/json.ts";
import type { Host } from "./host.ts";
import type { Issue, Path } from "./issue.ts";
import { conditionsOf, dangling, readOutline, type Outline } from "./outline.ts";
import { overflowFault, type Linkable } from "./overflows.ts";
import { checkRoutes } from "./route-checks.ts";
import { ONE_ADDRESS } from "./schema/upstreams.ts";
import type { Bindings } from "./secrets.ts";
import { readWebhookKeys } from "./webhook-secret.ts";

function* checkAuth({ auth, tenants, plans, routes }: Outline, host?: Host): Generator<Issue> {
  const planNames = Object.keys(plans);
  yield* dangling(["auth", "default_plan"], auth.default_plan, "plan", planNames);
  yield* dangling(["auth", "anonymous"], auth.anonymous, "plan", planNames);
  for (const [tenant, plan] of Object.entries(tenants)) {
    yield* dangling(["tenants", tenant], plan, "plan", planNames);
  }
  const hasTenants =
    auth.jwt !== undefined ||
    host?.identifies ||
    routes.some((route) => route.auth !== undefined || (host && route.public !== true));
  if (hasTenants && auth.default_plan === undefined) {
    const message = "is missing; name the plan for tenants that have no other";
    yield { path: ["auth", "default_plan"], message };
  }
}

/** The plans that a plan extends, nearest first. It ends on a repeat if there is a circle. */
function ancestors(plans: Outline["plans"], start: string): string[] {
  const chain: string[] = [];
  for (let parent = plans[start]?.extends; parent !== undefined; parent = plans[parent]?.extends) {
    if (chain.includes(parent)) break;
    chain.push(parent);
    if (parent === start) break;
  }
  return chain;
}

function* checkLimits({ limits, plans, routes }: Outline): Generator<Issue> {
  const known = { plan: Object.keys(plans), route: routes.flatMap((route) => route.name ?? []) };
  function* checkConditions(path: Path, limit: unknown): Generator<Issue> {
    const conditions = conditionsOf(limit);
    for (const kind of ["plan", "route"] as const) {
      for (const pattern of conditions[kind] ?? []) {
        yield* dangling([...path, "when", kind], pattern, kind, known[kind]);
      }
    }
  }

  for (const [name, limit] of Object.entries(limits))
    yield* checkConditions(["limits", name], limit);
  for (const [planName, plan] of Object.entries(plans)) {
    const chain = ancestors(plans, planName);
    yield* dangling(["plans", planName, "extends"], plan.extends, "plan", known.plan);
    if (chain.includes(planName)) {
      const message = `makes a circle (${[planName, ...chain].join(" → ")}); remove one extends`;
      yield { path: ["plans", planName, "extends"], message };
    }

    for (const [limitName, limit] of Object.entries(plan.limits)) {
      const path = ["plans", planName, "limits", limitName];
      if (limit === false && !chain.some((parent) => plans[parent]?.limits?.[limitName])) {
        yield { path, message: "drops a limit that the plan does not inherit; check its name" };
      }
      yield* checkConditions(path, limit);
    }
  }
}

function linkableOf(name: string, limit: JsonRecord): Linkable {
  return {
    name,
    meter: [...RATE_METERS, ...COUNT_METERS].find(
      (meter) => meter in limit && limit[meter] !== undefined,
    ),
    shadow: limit.mode === "shadow",
    isLeaky: limit.algorithm === "leaky-bucket",
    overflow: typeof limit.overflow === "string" ? limit.overflow : undefined,
  };
}

function* checkOverflows({ plans }: Outline): Generator<Issue> {
  for (const [planName, { limits: own }] of Object.entries(plans)) {
    const lineage = [...ancestors(plans, planName).toReversed(), planName];
    const written = new Map(lineage.flatMap((name) => Object.entries(plans[name]?.limits ?? {})));
    const limits = [...written].flatMap(([name, it]) => (isRecord(it) ? linkableOf(name, it) : []));
    for (const limit of limits) {
      const message = overflowFault(limit, limits);
      if (message === undefined) continue;
      const path = ["plans", planName, "limits"];
      // A fault that is inherited whole is reported where it is written.
      if (Object.hasOwn(own, limit.name))
        yield { path: [...path, limit.name, "overflow"], message };
      else if (limit.overflow !== undefined && Object.hasOwn(own, limit.overflow))
        yield {
          path: [...path, limit.overflow],
          message: `is the overflow of ${limit.name}: ${message}`,
        };
    }
  }
}

function* checkClasses({ plans, upstreams, routes }: Outline): Generator<Issue> {
  const classesOf = (upstream: string): string[] => Object.keys(upstreams[upstream]?.classes ?? {});
  for (const [upstream, { capacity, classes }] of Object.entries(upstreams)) {
    const reserved = Object.values(classes).reduce((sum, it) => sum + (it.reserved ?? 0), 0);
    if (reserved <= (capacity.concurrent ?? 0)) continue;
    const message = `reserve ${reserved} slots, but capacity.concurrent is ${capacity.concurrent ?? "not set"}; raise it, or reserve fewer`;
    yield { path: ["upstreams", upstream, "classes"], message };
  }
  const all = [...new Set(Object.keys(upstreams).flatMap(classesOf))];
  for (const [plan, config] of Object.entries(plans)) {
    yield* dangling(["plans", plan, "class"], config.class, "class", all);
  }
  for (const [index, route] of routes.entries()) {
    const [upstream = ""] = route.upstream;
    const kind = `class of upstream ${upstream}`;
    for (const key of ["class", "job_class"] as const) {
      yield* dangling(["routes", index, key], route[key], kind, classesOf(upstream));
    }
  }
}

function* checkJobs({ auth, upstreams, routes }: Outline): Generator<Issue> {
  for (const [index, route] of routes.entries()) {
    const path = ["routes", index, "jobs"];
    const forwarding = [...route.upstream, ...route.fallback.map((it) => it.upstream)].find(
      (upstream = "") => upstreams[upstream]?.forward_auth === true,
    );
    if (route.jobs && forwarding) {
      const message = `cannot go with forward_auth on upstream ${forwarding}, as a job outlives its caller's token; remove one`;
      yield { path, message };
    }
    if (route.jobs && route.public === true && auth.anonymous === undefined) {
      const message = "needs a tenant to own each job; set auth.anonymous, or remove public";
      yield { path, message };
    }
  }
}

function* checkWebhooks({ routes, alerts }: Outline, env: Bindings): Generator<Issue> {
  if (readWebhookKeys(env.WEBHOOK_SECRET).length > 0) return;
  const message =
    'needs the secret WEBHOOK_SECRET to sign with, as text or as whsec_ and base64, or several of those with commas between; run "wrangler secret put WEBHOOK_SECRET"';
  for (const [index, { notify }] of routes.entries()) {
    if (notify !== undefined) yield { path: ["routes", index, "notify"], message };
  }
  if (alerts.webhook !== undefined) yield { path: ["alerts", "webhook"], message };
}

function* checkAddresses({ upstreams }: Outline, env: Bindings, host?: Host): Generator<Issue> {
  for (const [upstream, { url, service, retries }] of Object.entries(upstreams)) {
    const isHost = (url ?? service) === undefined;
    if (isHost && !host) yield { path: ["upstreams", upstream], message: ONE_ADDRESS };
    if (isHost && host && retries) {
      const message = "needs a url or service, as the app's handlers run once a request; remove it";
      yield { path: ["upstreams", upstream, "retries"], message };
    }
    if (service === undefined || (typeof env[service] !== "string" && env[service])) continue;
    const message = `${JSON.stringify(service)} names no binding; add it to [[services]] in wrangler.toml`;
    yield { path: ["upstreams", upstream, "service"], message };
  }
}

/** Checks what a schema cannot: that names lead somewhere, and that every route can be reached. */
export function checkReferences(input: unknown, env: Bindings, host?: Host): Issue[] {
  const outline = readOutline(input);
  const hasKeys = Boolean(env.KEY_SECRET) && outline.auth.default_plan !== undefined;
  return [
    ...checkAuth(outline, host),
    ...checkLimits(outline),
    ...checkOverflows(outline),
    ...checkRoutes(outline, hasKeys || host !== undefined),
    ...checkClasses(outline),
    ...checkJobs(outline),
    ...checkWebhooks(outline, env),
    ...checkAddresses(outline, env, host),
  ];
}
