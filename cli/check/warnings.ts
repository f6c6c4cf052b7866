import { capacityOf } from "../../src/core/limits/limit.ts";
import { isLlmProtocol } from "../../src/core/protocols/protocol.ts";
import { compilePattern } from "../../src/lib/util/pattern.ts";
import { CALLER_FACTS, compileCondition } from "../../src/policy/condition.ts";
import { globalLimitsOf, NO_PLAN } from "../../src/policy/global-plans.ts";
import type { Issue, Path } from "../../src/policy/issue.ts";
import type { Plan, PlanLimit } from "../../src/policy/plans.ts";
import type { Policy, Route } from "../../src/policy/policy.ts";
import type { PolicyInput } from "../../src/policy/schema.ts";
import { listAll } from "../words.ts";
import { checkPricePatterns } from "./prices.ts";
import { isInTheClear, textsIn } from "./secret-uses.ts";

/** RFC 7518 asks for an HS256 key of 256 bits. */
const JWT_SECRET_LENGTH_MIN = 32;
/** A special space or an invisible character, at either end of a text. */
const INVISIBLE_AT_EDGE = /^(?! )[\p{Zs}\p{Cf}]|(?! )[\p{Zs}\p{Cf}]$/u;
const ANY_GET = { method: "GET", path: "/" };
const UNMETERED = {
  tokens: "has an LLM protocol or reserve",
  spend: "has an LLM protocol or reserve",
  messages: "has the http protocol, which WebSockets need",
  jobs: "takes jobs",
};

/** A sound policy, as it is written and as the gateway runs it. */
export interface Checked {
  readonly written: PolicyInput;
  readonly policy: Policy;
  readonly isMiddleware: boolean;
}

function allows(patterns: readonly string[] | undefined, value: string): boolean {
  return patterns?.some((pattern) => compilePattern(pattern)(value)) ?? true;
}

function isBudget({ meter }: PlanLimit): boolean {
  return meter === "tokens" || meter === "spend";
}

/** Whether some request of this plan on this route could meet the limit. */
function canApply(limit: PlanLimit, plan: Pick<Plan, "name">, route: Route): boolean {
  if (!allows(limit.when.route, route.name) || !allows(limit.when.plan, plan.name)) return false;
  if (limit.when.rpc && route.protocol !== "mcp") return false;
  if (limit.when.tool && route.protocol !== "mcp" && !route.facts.tool) return false;
  if (limit.when.model && !isLlmProtocol(route.protocol) && !route.facts.model) return false;
  if (limit.meter === "messages") return route.protocol === "http";
  if (isBudget(limit)) return isLlmProtocol(route.protocol) || route.reserve !== undefined;
  return limit.meter !== "jobs" || route.jobs !== undefined;
}

function hasSignedInCallers({ policy, isMiddleware }: Checked): boolean {
  const hasKeys = policy.keySecrets.length > 0 && policy.auth.default_plan !== undefined;
  return isMiddleware || hasKeys || policy.auth.jwt !== undefined;
}

/** The plans that callers can be on. One that serves only as another's base is not among them. */
function plansInUse(checked: Checked): Plan[] {
  const { written, policy } = checked;
  const { default_plan, anonymous } = policy.auth;
  const named = [default_plan, anonymous, ...Object.values(written.tenants ?? {})];
  return policy.planNames
    .filter(
      (name) => named.includes(name) || (hasSignedInCallers(checked) && !isBase(written, name)),
    )
    .map((name) => policy.plan(name));
}

function isBase({ plans = {} }: PolicyInput, name: string): boolean {
  return Object.values(plans).some((plan) => plan.extends === name);
}

/** The plans whose callers can take a route. */
function plansOn(checked: Checked, route: Route, index: number): Plan[] {
  const { auth } = checked.policy;
  const wanted = checked.written.routes?.[index]?.when?.plan;
  const isForVisitors = (name: string): boolean =>
    name === auth.anonymous && name !== auth.default_plan;
  return plansInUse(checked)
    .filter(({ name }) => allows(wanted === undefined ? undefined : [wanted].flat(), name))
    .filter(({ name }) => !route.auth || name === checked.policy.planNameFor(route.auth.tenant))
    .filter(({ name }) => route.isPublic || !isForVisitors(name));
}

function namePlans(plans: readonly Plan[]): string {
  return `${plans.length === 1 ? "plan" : "plans"} ${listAll(plans.map(({ name }) => name))}`;
}

function* checkBudgets(checked: Checked, route: Route, index: number): Generator<Issue> {
  if (!isLlmProtocol(route.protocol)) return;
  const plans = plansOn(checked, route, index);
  const budgetsOf = (plan: Plan): PlanLimit[] =>
    [...plan.limits, ...globalLimitsOf(checked.policy)].filter(
      (limit) => isBudget(limit) && canApply(limit, plan, route),
    );
  const holdsAll = ({ shadow, when }: PlanLimit): boolean =>
    !shadow && CALLER_FACTS.every((fact) => !when[fact]);
  const unbudgeted = plans.filter((plan) => !budgetsOf(plan).some(holdsAll));
  if (unbudgeted.length > 0) {
    const message = `is an LLM route with no enforced budget on ${namePlans(unbudgeted)}; add a tokens or spend limit`;
    yield { path: ["routes", index], message };
  }

  const limitsSpend = plans.flatMap(budgetsOf).some(({ meter }) => meter === "spend");
  for (const { name, capacity, provider } of new Set(
    route.targets.map(({ upstream }) => upstream),
  )) {
    const isPriced = Object.keys(checked.written.upstreams?.[name]?.prices ?? {}).length > 0;
    if (
      isPriced ||
      provider ||
      !(limitsSpend || capacity?.rates.some(({ meter }) => meter === "spend"))
    )
      continue;
    const message = `has no prices, so a spend limit on route ${route.name} refuses every model with 403, or in shadow mode counts nothing; add provider or prices`;
    yield { path: ["upstreams", name], message };
  }
}

/** Plans and limits see the model that is sent, so one that names an alias instead misses it. */
function* checkAlias(checked: Checked, route: Route, index: number): Generator<Issue> {
  const { model } = route;
  if (model === undefined) return;
  const path = ["routes", index, "model"];
  const plans = plansOn(checked, route, index);
  const barred = plans.filter((plan) => !plan.allowsModel(model));
  const aliases = [checked.written.routes?.[index]?.when?.model ?? []].flat();
  for (const plan of plans) {
    if (barred.includes(plan) && aliases.some((alias) => plan.allowsModel(alias))) {
      const message = `is not among the models of plan ${plan.name}, which has only its alias; add ${model} there`;
      yield { path, message };
    }
    for (const { name, when } of plan.limits) {
      if (allows(when.model, model) || !aliases.some((alias) => allows(when.model, alias)))
        continue;
      const message = `is not met by limit ${name} of plan ${plan.name}, which names only its alias; use when.model = "${model}" or when.route = "${route.name}" there`;
      yield { path, message };
    }
  }
}

function* checkCache(
  { cache, targets }: Route,
  { written }: Checked,
  index: number,
): Generator<Issue> {
  if (!cache) return;
  const path = ["routes", index, "cache"];
  const methods = written.routes?.[index]?.when?.method;
  const forwarding = targets.find(({ upstream }) => upstream.forwardAuth)?.upstream;
  if (methods !== undefined && !compileCondition({ method: [methods].flat() })(ANY_GET, {})) {
    yield {
      path,
      message: 'has no effect, as the route takes no GET; add "GET" to when.method, or remove it',
    };
  } else if (forwarding && cache.per !== "user") {
    const message = `shares nothing between tokens, as upstream ${forwarding.name} has forward_auth; use "user"`;
    yield { path: [...path, "per"], message };
  }
}

function* checkRoutes(checked: Checked): Generator<Issue> {
  const { auth, routes } = checked.policy;
  if (routes.length === 0) {
    yield {
      path: ["routes"],
      message: "there are none, so every request gets 404; add [[routes]]",
    };
  }
  for (const [index, route] of routes.entries()) {
    yield* checkBudgets(checked, route, index);
    yield* checkCache(route, checked, index);
    yield* checkAlias(checked, route, index);
    const members = route.targets.filter(({ isFallback }) => !isFallback);
    const unbounded = members.find(({ upstream }) => !upstream.capacity)?.upstream;
    const isCapped = globalLimitsOf(checked.policy).some(
      (it) => !it.shadow && canApply(it, { name: NO_PLAN }, route),
    );
    if (route.isPublic && auth.anonymous === undefined && unbounded && !isCapped) {
      const message = `lets callers without credentials through with no limit; set auth.anonymous, or give upstream ${unbounded.name} a capacity`;
      yield { path: ["routes", index, "public"], message };
    }
  }
  if (auth.anonymous !== undefined && !routes.some(({ isPublic }) => isPublic)) {
    const message = "has no effect, as no route is public; set public = true on one, or remove it";
    yield { path: ["auth", "anonymous"], message };
  }
}

/** Checks the limits of a plan that are in `own`, the table at `table`. */
function* checkLimits(
  checked: Checked,
  plan: Plan,
  table: Path,
  own: object = {},
): Generator<Issue> {
  const { policy } = checked;
  // An inherited limit is reported where it is written, and may be meant for an heir.
  for (const limit of plan.limits.filter(({ name }) => Object.hasOwn(own, name))) {
    const path: Path = [...table, limit.name];
    const plans = [NO_PLAN, ...policy.planNames].map((name) => ({ name }));
    const routes = policy.routes.filter((route) => plans.some((it) => canApply(limit, it, route)));
    // A host can meet any limit through `gate.acquire`.
    if (routes.length === 0 && policy.routes.length > 0 && !checked.isMiddleware) {
      const lack =
        new Map(Object.entries(UNMETERED)).get(limit.meter) ?? "knows what its when asks";
      yield {
        path,
        message: `never applies, as no route that it covers ${lack}; remove it, or change a route`,
      };
    }
    // An allowance and its target admit together what neither could alone.
    const size = plan.overflows?.has(limit) ? Infinity : capacityOf(limit);
    const isByCost = limit.meter === "requests" || limit.meter === "concurrent";
    for (const { name, cost } of isByCost && size > 0 ? routes : []) {
      if (cost <= size) continue;
      const message = `admits ${size} at once, so it always refuses route ${name}, whose cost is ${cost}; raise it`;
      yield { path, message };
    }
  }
}

function* checkPlans(checked: Checked): Generator<Issue> {
  const { written, policy } = checked;
  if (policy.globalPlans)
    yield* checkLimits(checked, policy.globalPlans.plan(NO_PLAN), ["limits"], written.limits);
  const inUse = new Set(plansInUse(checked).map(({ name }) => name));
  for (const plan of policy.planNames.map((name) => policy.plan(name))) {
    const path = ["plans", plan.name];
    yield* checkLimits(checked, plan, [...path, "limits"], written.plans?.[plan.name]?.limits);
    if (!inUse.has(plan.name)) {
      if (isBase(written, plan.name)) continue;
      const message =
        "is unused, as no tenant, token or key can name it; put it in [tenants], or remove it";
      yield { path, message };
    } else if (plan.limits.length === 0) {
      yield { path, message: "has no limits, so its tenants are never refused; add one" };
    } else if (plan.limits.every(({ shadow }) => shadow)) {
      const message =
        'has only shadow limits, so nothing is refused; remove mode = "shadow" to enforce them';
      yield { path, message };
    }
  }
}

function* checkUpstreams({ written, policy }: Checked): Generator<Issue> {
  const used = policy.routes.flatMap(({ targets }) => targets.map(({ upstream }) => upstream.name));
  for (const [name, { prices = {} }] of Object.entries(written.upstreams ?? {})) {
    const upstream = policy.upstreams.get(name);
    if (upstream) yield* checkPricePatterns(upstream, Object.keys(prices));
    if (upstream?.location && !upstream.capacity) {
      const message =
        "has no effect, as only an upstream with capacity, classes or a breaker has an object; remove it";
      yield { path: ["upstreams", name, "location"], message };
    }
    const isPooled = policy.routes.some(({ targets }) =>
      targets.some((it) => it.pool && it.upstream === upstream),
    );
    if (written.upstreams?.[name]?.weight !== undefined && !isPooled) {
      const message = "has no effect, as no route has the upstream in a pool; remove it";
      yield { path: ["upstreams", name, "weight"], message };
    }
    if (used.includes(name)) continue;
    const message = "is unused, as no route or fallback names it; add a route, or remove it";
    yield { path: ["upstreams", name], message };
  }
}

function* checkLocations({ written }: Checked): Generator<Issue> {
  const patterns = Object.keys(written.locations ?? {}).filter((key) => key.includes("*"));
  for (const [index, pattern] of patterns.entries()) {
    // Only a `*` can match a `*`, so what matches a pattern's text matches all that it does.
    const wider = patterns.slice(0, index).find((earlier) => compilePattern(earlier)(pattern));
    if (wider === undefined) continue;
    const message = `never applies, as "${wider}" comes first and matches the same tenants; move it above that`;
    yield { path: ["locations", pattern], message };
  }
}

function* checkSecrets({ written, policy }: Checked): Generator<Issue> {
  for (const { path } of textsIn(written).filter(isInTheClear)) {
    const message =
      'is a secret in the clear; write "${NAME}" here, and keep the value in a secret';
    yield { path, message };
  }
  if ((policy.auth.jwt?.secret?.length ?? Infinity) < JWT_SECRET_LENGTH_MIN) {
    const message = `is short enough to guess from one token; use ${JWT_SECRET_LENGTH_MIN} random characters or more`;
    yield { path: ["auth", "jwt", "secret"], message };
  }
}

/** Between quotes, TOML takes what a paste or another encoding leaves behind. */
function* checkTexts({ written }: Checked): Generator<Issue> {
  for (const { path, text } of textsIn(written)) {
    if (text.includes("\ufffd"))
      yield { path, message: "has a character that is not UTF-8; save the file as UTF-8" };
    else if (INVISIBLE_AT_EDGE.test(text))
      yield {
        path,
        message: "starts or ends with a special space or an invisible character; delete it",
      };
  }
}

/** What is valid, and yet probably not meant. */
export function findWarnings(checked: Checked): Issue[] {
  return [
    checkRoutes,
    checkPlans,
    checkUpstreams,
    checkLocations,
    checkSecrets,
    checkTexts,
  ].flatMap((check) => [...check(checked)]);
}
