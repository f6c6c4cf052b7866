import { toNanos } from "../core/cost/money.ts";
import type { Cost } from "../core/cost/observed-usage.ts";
import type { RequestMatch } from "../core/limits/descriptor.ts";
import type { StreamOptions } from "../core/streams/options.ts";
import { fingerprint } from "../lib/util/fingerprint.ts";
import type { LocationHint } from "../lib/util/locations.ts";
import { isAnonymous, tenantIdOf } from "../lib/util/names.ts";
import { compilePathPattern, compilePatternTable } from "../lib/util/pattern.ts";
import { compileCondition, type Condition } from "./condition.ts";
import { compileGlobalPlans } from "./global-plans.ts";
import { APP, appRoute } from "./host.ts";
import { compilePlanCatalog, type PlanCatalog } from "./plan-catalog.ts";
import { ROLE_SECRETS, ROLES, type Role } from "./roles.ts";
import { fixedSegments, indexRoutes } from "./route-index.ts";
import type { PolicyConfig, RouteConfig, StreamConfig } from "./schema.ts";
import { route as routeSchema } from "./schema/routes.ts";
import { upstream as upstreamSchema } from "./schema/upstreams.ts";
import type { Bindings } from "./secrets.ts";
import { compileUpstream, type Upstream } from "./upstreams.ts";
import { readWebhookKeys, splitSecrets } from "./webhook-secret.ts";

/** Where a route sends a request: its own upstream, a member of its pool, or one of its fallbacks. */
export interface Target {
  readonly upstream: Upstream;
  readonly model?: string;
  readonly outputTokensMax?: number;
  readonly isFallback?: boolean;
  /** All members of its pool, itself among them. */
  readonly pool?: readonly Target[];
}

export interface JobSettings {
  readonly isAlways: boolean;
  readonly className: string | undefined;
  readonly isOrdered: boolean;
  readonly attemptsMax: number;
  readonly backoffMs: number;
  readonly notifyUrl: string | undefined;
}

export interface CacheSettings {
  /** Who may share an answer. */
  readonly per: NonNullable<RouteConfig["cache"]>["per"];
  readonly ttlMs: number;
  /** How long after that an answer may stand in for an upstream that is shed or failing. */
  readonly staleMs: number;
}

type AsWritten = "name" | "protocol" | "model" | "auth" | "facts" | "cost" | "refusal" | "cors";

export interface Route extends Readonly<Pick<RouteConfig, AsWritten>> {
  /** Its own upstream, or the first member of its pool. All members have the same classes. */
  readonly upstream: Upstream;
  /** The route's targets: its own upstream or its pool's members first, and then the fallbacks. */
  readonly targets: readonly [Target, ...Target[]];
  /** The targets that are tried in order. A pool's first member stands for all of it. */
  readonly choices: readonly [Target, ...Target[]];
  readonly className: string | undefined;
  /** The three stages of matching, from what is known first to what costs most to learn. */
  readonly matchesHead: (request: RequestMatch) => boolean;
  readonly matchesPlan: Condition;
  readonly matchesCall: Condition;
  readonly isByPlan: boolean;
  readonly isByCall: boolean;
  readonly isPublic: boolean;
  /** Where in the body the route reads facts. */
  readonly bodyPointers: readonly string[];
  readonly strippedSegments: number;
  readonly bodyBytesMax: number;
  readonly durationMsMax: number;
  readonly admitsOnError: boolean;
  readonly stream: StreamOptions;
  readonly jobs: JobSettings | undefined;
  readonly cache: CacheSettings | undefined;
  readonly reserve: Cost | undefined;
  readonly defaultOutputTokens: number;
  readonly enforcesOutput: boolean;
  readonly allowsProviderState: boolean;
  /** Request fields and hosted tool types that pass though the gateway does not know them. */
  readonly allowedNames: ReadonlySet<string>;
  readonly socket: { readonly bufferBytes: number; readonly messageBytesMax: number };
}

/** A checked policy, compiled once for the hot path. */
export interface Policy extends PlanCatalog {
  /**
   * A fingerprint that is the same in every isolate that has this policy, with the same secrets in
   * it.
   */
  readonly version: () => string;
  readonly auth: PolicyConfig["auth"];
  /** The limits over all tenants. Absent for a policy without `[limits]`. */
  readonly globalPlans: PlanCatalog | undefined;
  readonly jobs: PolicyConfig["jobs"];
  readonly alertWebhook: string | undefined;
  /** The keys for webhooks, each of which signs every event. */
  readonly webhookKeys: readonly Uint8Array[];
  /** The token of each role whose secret is set. */
  readonly roleTokens: ReadonlyMap<Role, string>;
  /** The secrets for API keys. The first signs, and all verify them. */
  readonly keySecrets: readonly string[];
  /** A route with every default. It takes work that names no route. */
  readonly defaultRoute: Route;
  /** Whether some of its routes are answered by the app's own handlers. */
  readonly hasHost: boolean;
  readonly routes: readonly Route[];
  /** The routes that a canonical path could match, in order. */
  readonly routesNear: (path: string) => readonly Route[];
  readonly upstreams: ReadonlyMap<string, Upstream>;
  /** Where a tenant's objects are to be made. Absent for a policy without `[locations]`. */
  readonly locationOf: ((tenant: string) => LocationHint | undefined) | undefined;
}

const DEFAULT_OUTPUT_TOKENS = 1024;
const JOB_ATTEMPTS_DEFAULT = 5;
const JOB_BACKOFF_MS_DEFAULT = 500;
/**
 * The length of a version. It is about 31 bits: enough to tell two deploys apart, and too few to
 * give away the secrets in them.
 */
const VERSION_CHARS = 6;

function countStrippedSegments({ strip_prefix: prefix, path }: RouteConfig): number {
  if (prefix === false) return 0;
  return fixedSegments(prefix === true ? path : prefix).length;
}

function compileStream(stream: StreamConfig): StreamOptions {
  return {
    intervalMs: stream.interval,
    stepPercent: stream.step,
    bufferBytes: stream.buffer,
    eventBytesMax: stream.max_event,
    progressBytesMax: stream.max_progress,
    heartbeatMs: stream.heartbeat,
    stallMs: stream.stall,
    rules: stream.conflate,
    degrade: {
      eventsPerSecond: (stream.degrade.events.amount * 1000) / stream.degrade.events.period.ms,
      lagMs: stream.degrade.lag,
      afterMs: stream.degrade.after,
    },
  };
}

function compileJobs(config: RouteConfig): JobSettings | undefined {
  if (!config.jobs) return undefined;
  return {
    isAlways: config.jobs === "always",
    className: config.job_class,
    isOrdered: config.job_order === "user",
    attemptsMax: config.job_attempts ?? JOB_ATTEMPTS_DEFAULT,
    backoffMs: config.job_backoff ?? JOB_BACKOFF_MS_DEFAULT,
    notifyUrl: config.notify,
  };
}

/** The target at one upstream, or that at the first of a pool. */
function compileChoice(
  names: readonly string[] | undefined,
  upstreams: ReadonlyMap<string, Upstream>,
  changes?: Omit<Target, "upstream">,
): Target {
  const pool: Target[] = [];
  if (names && names.length > 1)
    for (const name of names) pool.push({ ...changes, upstream: lookUp(upstreams, name), pool });
  return pool[0] ?? { ...changes, upstream: lookUp(upstreams, names?.[0]) };
}

function compileRoute(config: RouteConfig, upstreams: ReadonlyMap<string, Upstream>): Route {
  const own = compileChoice(config.upstream, upstreams);
  const fallbacks = config.fallback.map(({ upstream, model, max_output: outputTokensMax }) =>
    compileChoice(upstream === undefined ? config.upstream : [upstream], upstreams, {
      model,
      outputTokensMax,
      isFallback: true,
    }),
  );
  const choices = [own, ...fallbacks] as const;
  const { name, protocol, when, auth, facts, cost, refusal, cors, stream } = config;
  const { path, method, plan, ...call } = when;
  const matchesPath = compilePathPattern(config.path);
  const matchesMethod = compileCondition({ path, method });
  return {
    name,
    protocol,
    auth,
    facts,
    cost,
    refusal,
    cors,
    model: config.model,
    upstream: own.upstream,
    targets: [own, ...choices.flatMap((it) => it.pool ?? it).slice(1)],
    choices,
    className: config.class,
    matchesHead: (request) => matchesPath(request.path) && matchesMethod(request, {}),
    matchesPlan: compileCondition({ plan }),
    matchesCall: compileCondition(call),
    isByPlan: plan !== undefined,
    isByCall: Object.keys(call).length > 0,
    isPublic: config.public,
    bodyPointers: Object.values(facts)
      .flat()
      .filter((source) => source?.kind === "body")
      .map((source) => source.name),
    strippedSegments: countStrippedSegments(config),
    bodyBytesMax: config.max_body,
    durationMsMax: config.max_duration,
    admitsOnError: config.on_error === "admit",
    reserve: config.reserve && {
      tokens: config.reserve.tokens,
      spend: toNanos(config.reserve.spend ?? 0),
    },
    defaultOutputTokens: config.default_output ?? DEFAULT_OUTPUT_TOKENS,
    enforcesOutput: config.enforce_output ?? false,
    allowsProviderState: config.provider_state ?? false,
    allowedNames: new Set(config.allow),
    socket: { bufferBytes: config.socket.buffer, messageBytesMax: config.socket.max_message },
    jobs: compileJobs(config),
    cache: config.cache && {
      per: config.cache.per,
      ttlMs: config.cache.ttl,
      staleMs: config.cache.stale,
    },
    stream: compileStream(stream),
  };
}

function compileDefaultRoute(config: PolicyConfig, known: Upstream | undefined): Route {
  const app = known ?? compileUpstream(APP, upstreamSchema.parse({}));
  const route = routeSchema.parse({ ...appRoute(config), upstream: APP });
  return compileRoute(route, new Map([[APP, app]]));
}

function compileLocations({ locations }: PolicyConfig): Policy["locationOf"] {
  if (Object.keys(locations).length === 0) return undefined;
  const find = compilePatternTable(locations);
  // An anonymous tenant has no id, and its object belongs beside its caller.
  return (tenant) => (isAnonymous(tenant) ? undefined : find(tenantIdOf(tenant)));
}

function lookUp<Value>(table: ReadonlyMap<string, Value>, name: string | undefined): Value {
  const value = name === undefined ? undefined : table.get(name);
  if (value === undefined) throw new Error(`The policy has nothing named ${name}`);
  return value;
}

export function compilePolicy(config: PolicyConfig, env: Bindings): Policy {
  const { auth } = config;
  const secret = (name: string): string => (typeof env[name] === "string" ? env[name].trim() : "");
  const upstreams = new Map(
    Object.entries(config.upstreams).map(([name, it]) => [name, compileUpstream(name, it)]),
  );
  const routes = config.routes.map((it) => [it.path, compileRoute(it, upstreams)] as const);
  const defaultRoute = compileDefaultRoute(config, upstreams.get(APP));
  const { plans, tenants } = config;
  let version: string | undefined;
  return {
    ...compilePlanCatalog({ plans, tenants, defaultPlan: auth.default_plan }),
    version: () => (version ??= fingerprint(config).slice(-VERSION_CHARS)),
    auth,
    globalPlans: compileGlobalPlans(config),
    jobs: config.jobs,
    alertWebhook: config.alerts.webhook,
    webhookKeys: readWebhookKeys(env.WEBHOOK_SECRET),
    roleTokens: new Map(
      ROLES.map((role) => [role, secret(ROLE_SECRETS[role])] as const).filter(([, token]) => token),
    ),
    keySecrets: splitSecrets(env.KEY_SECRET),
    defaultRoute,
    hasHost: [...upstreams.values()].some(({ isHost }) => isHost),
    routes: routes.map(([, route]) => route),
    routesNear: indexRoutes(routes),
    upstreams,
    locationOf: compileLocations(config),
  };
}
