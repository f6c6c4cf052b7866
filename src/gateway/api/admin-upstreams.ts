import * as z from "zod/mini";
import { shown } from "../../core/cost/money.ts";
import type { LimitStatus } from "../../core/limits/limit.ts";
import { SCALE_VERDICTS, UNMANAGED } from "../../core/scheduler/scale.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import { valueAt } from "../../lib/util/json.ts";
import { formatPath } from "../../policy/issue.ts";
import type { Route } from "../../policy/policy.ts";
import { capacity as capacitySchema } from "../../policy/schema/upstreams.ts";
import type { Upstream } from "../../policy/upstreams.ts";
import { readSheds } from "../../runtime/monitor.ts";
import { inTime, upstreamObject } from "../../runtime/objects.ts";
import { RECENT_MINUTES } from "../../state/monitor/sightings.ts";
import { checkChange, type OverridesChange } from "../../state/upstream/overrides.ts";
import type { UpstreamState } from "../../state/upstream/rpc.ts";
import { auditPage, auditPageSchema, auditQuery } from "./audit.ts";
import { gatewayEndpoint, json, type Endpoint, type Input } from "./endpoint.ts";
import { badFields } from "./input.ts";
import { limitViewSchema, usedOfLimit } from "./limit-view.ts";

const PATH = "/admin/upstreams";
const NO_SUCH_UPSTREAM = new Refusal("not_found", "The policy has no upstream of that name.");

const rateView = z.lazy(() =>
  z.extend(
    z.pick(limitViewSchema.def.getter(), {
      meter: true,
      limit: true,
      remaining: true,
      held: true,
      reset_ms: true,
    }),
    { used: z.number() },
  ),
);

export const upstreamView = z.lazy(() =>
  z.object({
    name: z.string(),
    managed: z.boolean(),
    paused: z.boolean(),
    capacity: z.optional(
      z.partial(
        z.object({
          requests: z.string(),
          tokens: z.string(),
          spend: z.string(),
          concurrent: z.int(),
        }),
      ),
    ),
    overridden: z.boolean(),
    slots: z.optional(
      z.object({ in_use: z.number(), limit: z.optional(z.number()), ceiling: z.optional(z.int()) }),
    ),
    queues: z.array(
      z.object({
        class: z.string(),
        length: z.int(),
        max: z.optional(z.int()),
        slots_in_use: z.number(),
        oldest_wait_ms: z.number(),
      }),
    ),
    breaker: z.optional(z.enum(["closed", "open", "probing"])),
    rates: z.optional(z.array(rateView)),
    provider_quota_used: z.optional(z.number()),
    quota_used: z.optional(z.number()),
    scale: z.optional(
      z.object({ verdict: z.enum(SCALE_VERDICTS), reason: z.string(), detail: z.string() }),
    ),
  }),
);

const memberView = z.lazy(() =>
  z.object({
    name: z.string(),
    weight: z.number(),
    share: z.number(),
    state: z.enum(["ready", "full", "paused", "broken"]),
  }),
);
export const poolView = z.lazy(() =>
  z.object({ route: z.string(), model: z.optional(z.string()), members: z.array(memberView) }),
);

export const shedView = z.lazy(() =>
  z.object({ upstream: z.string(), code: z.string(), count: z.int() }),
);

const patchSchema = z.lazy(() => {
  const { requests, tokens, spend, concurrent } = capacitySchema.def.getter().shape;
  return z.strictObject({
    paused: z.optional(z.boolean()),
    capacity: z.nullish(
      z.strictObject({
        requests: z.nullable(requests),
        tokens: z.nullable(tokens),
        spend: z.nullable(spend),
        concurrent: z.nullable(concurrent),
      }),
    ),
    reset_breaker: z.optional(z.boolean()),
  });
});

function viewRate(status: LimitStatus): z.infer<typeof rateView> {
  const { meter, limit, remaining, held = 0, fullMs } = status;
  return {
    meter,
    limit: shown(limit, meter),
    used: shown(usedOfLimit(status), meter),
    held: shown(held, meter),
    remaining: shown(remaining, meter),
    reset_ms: fullMs,
  };
}

function viewUpstream(
  { name, capacity }: Upstream,
  state: UpstreamState | undefined,
): z.infer<typeof upstreamView> {
  if (!state)
    return { name, managed: false, paused: false, overridden: false, queues: [], scale: UNMANAGED };
  const rates = state.quotas?.rates.map(viewRate);
  // The scheduler forgets how full a rate was soon after the last call, though it may stay full for days.
  const shares = (rates ?? []).map(({ used, limit }) => (used < limit ? used / limit : 1));
  return {
    name,
    managed: true,
    paused: state.isPaused,
    capacity: state.capacity,
    overridden: state.isOverridden,
    slots: { in_use: state.slotsInUse, limit: state.limit, ceiling: state.capacity.concurrent },
    queues: state.classes.map((queue) => ({
      class: queue.name,
      length: queue.length,
      max: capacity?.classes.find((terms) => terms.name === queue.name)?.queueMax,
      slots_in_use: queue.slotsInUse,
      oldest_wait_ms: queue.oldestWaitMs,
    })),
    breaker: state.breaker,
    rates,
    provider_quota_used: state.quotas?.providerUsed,
    quota_used: Math.max(state.quotaUsed, ...shares),
    scale: state.scale,
  };
}

type UpstreamView = z.infer<typeof upstreamView>;

function memberStateOf(view: UpstreamView | undefined): z.infer<typeof memberView>["state"] {
  const { paused, breaker = "closed", slots, queues = [], quota_used: used = 0 } = view ?? {};
  if (paused) return "paused";
  if (breaker !== "closed") return "broken";
  const hasNoSlot = slots?.limit !== undefined && slots.in_use >= slots.limit;
  const hasNoQuota = used >= 1 || view?.rates?.some(({ remaining }) => remaining <= 0);
  return hasNoSlot || hasNoQuota || queues.some(({ length }) => length > 0) ? "full" : "ready";
}

function viewPool(route: Route, views: readonly UpstreamView[]): z.infer<typeof poolView> | [] {
  const upstreams = route.targets[0].pool?.map(({ upstream }) => upstream);
  if (!upstreams) return [];
  const total = upstreams.reduce((sum, { weight }) => sum + weight, 0);
  const members = upstreams.map(({ name, weight }) => {
    const state = memberStateOf(views.find((view) => view.name === name));
    return { name, weight, share: weight / total, state };
  });
  return { route: route.name, model: route.model, members };
}

function upstreamOf({ gateway: { policy }, params }: Input): Upstream | undefined {
  return policy.upstreams.get(params.name ?? "");
}

function notManaged(name: string): Refusal {
  const table = formatPath(["upstreams", name]);
  return new Refusal(
    "conflict",
    `Calls to ${name} pass no object that could hold them. Add capacity = {} to [${table}] in the policy, and deploy.`,
  );
}

export const adminUpstreamEndpoints = (): Endpoint[] => [
  gatewayEndpoint({
    method: "GET",
    path: PATH,
    access: "operator",
    summary:
      "Each upstream's capacity, slots, queues, breaker and scale verdict, and each pool's members",
    replies: { 200: z.object({ upstreams: z.array(upstreamView), pools: z.array(poolView) }) },
    async handle({ gateway: { policy, env } }) {
      const views = [...policy.upstreams].map(async ([name, upstream]) =>
        viewUpstream(
          upstream,
          upstream.capacity &&
            (await inTime(upstreamObject(env, name).inspect(name, upstream.capacity))),
        ),
      );
      const upstreams = await Promise.all(views);
      return json({ upstreams, pools: policy.routes.flatMap((it) => viewPool(it, upstreams)) });
    },
  }),
  // It is apart from the upstreams' list, so that an autoscaler which reads that never waits for the Monitor.
  gatewayEndpoint({
    method: "GET",
    path: "/admin/sheds",
    access: "operator",
    summary: `The attempts that each upstream shed in the last ${RECENT_MINUTES} minutes, by code`,
    replies: { 200: z.object({ sheds: z.array(shedView) }) },
    handle: async ({ gateway: { env } }) => json({ sheds: await readSheds(env) }),
  }),
  gatewayEndpoint({
    method: "PATCH",
    path: `${PATH}/{name}`,
    access: "operator",
    summary: "Pause an upstream, change its capacity or reset its breaker",
    body: patchSchema,
    replies: { 200: upstreamView },
    async handle(input) {
      const upstream = upstreamOf(input);
      if (!upstream) return NO_SUCH_UPSTREAM;
      const { name, capacity } = upstream;
      if (!capacity) return notManaged(name);
      const change: OverridesChange = {
        isPaused: input.body.paused,
        // The schema has checked it, and its rates are kept as text.
        capacity: valueAt(input.written, "/capacity") as OverridesChange["capacity"],
        resetsBreaker: input.body.reset_breaker,
      };
      const issue = checkChange(capacity, change);
      if (issue) return badFields([issue]);
      const state = await upstreamObject(input.gateway.env, name).steer(name, change, capacity);
      return json(viewUpstream(upstream, state));
    },
  }),
  gatewayEndpoint({
    method: "GET",
    path: `${PATH}/{name}/audit`,
    access: "operator",
    summary: "What the operator has changed of an upstream, newest first",
    query: auditQuery.def.getter(),
    replies: { 200: auditPageSchema },
    async handle(input) {
      const upstream = upstreamOf(input);
      if (!upstream) return NO_SUCH_UPSTREAM;
      const { limit, cursor } = input.query;
      // A policy without any capacity need not bind it.
      const { env } = input.gateway;
      const object = "UPSTREAM" in env ? upstreamObject(env, upstream.name) : undefined;
      return auditPage((await object?.listAudit(limit + 1, cursor)) ?? [], limit);
    },
  }),
];
