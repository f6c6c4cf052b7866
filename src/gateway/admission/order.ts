import type { Caller } from "../../auth/caller.ts";
import { isControl } from "../../core/limits/control.ts";
import type { Call, Descriptor, RequestMatch, Subject } from "../../core/limits/descriptor.ts";
import type { SlotRequest, TrafficClass } from "../../core/scheduler/types.ts";
import { clientAddress } from "../../lib/http/address.ts";
import { anonymousTenant } from "../../lib/util/names.ts";
import { reservedBy } from "../../policy/limit-costs.ts";
import type { Plan } from "../../policy/plans.ts";
import type { Policy, Route, Target } from "../../policy/policy.ts";
import type { Upstream } from "../../policy/upstreams.ts";
import type { Env } from "../../runtime/env.ts";
import type { Send } from "../proxy/outbound.ts";
import type { RequestBody } from "../request/body.ts";
import type { Exchange } from "../request/exchange.ts";
import { chooseClass, type QueueOptions } from "../routing/queue-options.ts";
import type { Routed } from "../routing/routing.ts";
import { localUpstream } from "./local-upstream.ts";
import type { Quote } from "./quote.ts";

/** The Worker ends a request at `max_duration`. The objects' backstop waits a little longer. */
const BACKSTOP_GRACE_MS = 1000;

/** A routed request, and all that it needs on its way to an upstream. */
export interface Passage extends Routed {
  readonly exchange: Exchange;
  readonly request: RequestMatch;
  readonly body: RequestBody;
  readonly policy: Policy;
  readonly env: Env;
  readonly send: Send;
  /** It is an attempt at a job, which has paid its `requests` and has retries of its own. */
  readonly isJobRun?: boolean;
  readonly earlierJobAttempts?: number;
}

export type Unsent = Omit<Passage, "send">;

/** That request, as it is put to one of its route's choices. */
export interface Order extends Passage {
  readonly plan: Plan | undefined;
  readonly queueOptions: QueueOptions;
  readonly choice: Target;
  readonly quoted: Quote;
  readonly trafficClass: TrafficClass | undefined;
  readonly paidCalls: readonly Call[];
}

export function classOf(
  { route, isJobRun }: Pick<Passage, "route" | "isJobRun">,
  plan: Plan | undefined,
  { capacity }: Upstream,
  queueOptions: QueueOptions,
): TrafficClass | undefined {
  const assigned = [isJobRun ? route.jobs?.className : undefined, plan?.className, route.className];
  return chooseClass(capacity?.classes ?? [], assigned, queueOptions.className);
}

/** The queue that the order would join, if its upstream has an object. */
export function laneOf({ choice: { upstream }, trafficClass }: Order): string | undefined {
  return upstream.capacity && `${upstream.name}/${trafficClass?.name ?? ""}`;
}

/** How much longer the caller will wait. A job gives each queue the same time. */
export function patienceMsOf({
  exchange,
  isJobRun,
  queueOptions: { deadlineMs },
}: Order): number | undefined {
  return deadlineMs === undefined || isJobRun
    ? deadlineMs
    : exchange.startedAtMs + deadlineMs - Date.now();
}

/** The request as the tenant's limits see it. */
export function baseFactsOf(
  { exchange, request, route, described }: Unsent,
  { tenant, plan, basePlan, key, keyHash }: Subject,
  { calls }: Quote,
): Descriptor {
  return {
    requestId: exchange.id,
    tenant,
    plan,
    basePlan,
    key,
    keyHash,
    user: described.user,
    loggedUser: exchange.pseudonyms?.get(described.user ?? ""),
    session: described.session,
    ip: clientAddress(exchange.headers),
    route: route.name,
    path: request.path,
    method: request.method,
    calls,
    cost: route.cost,
    isStream: described.stream !== "none",
    lifetimeMs: route.durationMsMax + BACKSTOP_GRACE_MS,
  };
}

/** The same, with what its choice adds. */
export function factsOf(order: Order, caller: Caller): Descriptor {
  const { upstream } = order.choice;
  const base = baseFactsOf(order, caller, order.quoted);
  const model = base.calls[0]?.model;
  return {
    ...base,
    paidCalls: order.isJobRun ? [...order.described.calls, ...order.paidCalls] : order.paidCalls,
    supersedes: order.queueOptions.supersedeKey !== undefined,
    lane: laneOf(order),
    refillFactor: upstream.capacity
      ? 1
      : localUpstream(upstream).pressure.refillFactor(caller.tenant, Date.now(), model),
    lifetimeMs: base.lifetimeMs + (order.trafficClass?.waitMsMax ?? 0),
  };
}

export function sizeOf(
  { cost }: Route,
  { tokensPerSlot = Infinity }: Upstream,
  quoted: Quote,
): Pick<SlotRequest, "requests" | "slots" | "reserve"> {
  const requests = Math.max(1, quoted.calls.filter((call) => !isControl(call)).length) * cost;
  const reserve = quoted.terms && reservedBy(quoted);
  return {
    requests,
    reserve,
    slots: Math.max(requests, Math.ceil((reserve?.tokens ?? 0) / tokensPerSlot)),
  };
}

/** The order as the upstream's capacity sees it. */
export function askOf(order: Order, isRetry: boolean): SlotRequest {
  const {
    caller,
    route,
    described,
    quoted,
    queueOptions: { supersedeKey },
  } = order;
  const tenant = caller?.tenant ?? anonymousTenant("nobody");
  // Callers without a tenant cannot be told apart, so none may replace another.
  const maySupersede = caller !== undefined && supersedeKey !== undefined && !isRetry;
  return {
    tenant,
    weight: order.plan?.weight ?? 1,
    className: order.trafficClass?.name,
    model: quoted.calls[0]?.model,
    ...sizeOf(route, order.choice.upstream, quoted),
    isRetry,
    patienceMs: patienceMsOf(order),
    supersedeKey: maySupersede ? JSON.stringify([tenant, described.user, supersedeKey]) : undefined,
    lifetimeMs: route.durationMsMax + BACKSTOP_GRACE_MS,
  };
}
