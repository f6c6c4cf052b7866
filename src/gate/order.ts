import type { Quote } from "../budget/quote.ts";
import type { Ask, TrafficClass } from "../capacity/terms.ts";
import { clientAddress } from "../identity/address.ts";
import { anonymousTenant, type Caller } from "../identity/caller.ts";
import { isControl } from "../policy/control.ts";
import { reservedBy } from "../policy/demands.ts";
import type { Call, Circumstances, Facts, Who } from "../policy/facts.ts";
import type { Plan } from "../policy/plans.ts";
import type { Choice, Policy, Route } from "../policy/policy.ts";
import type { Upstream } from "../policy/upstreams.ts";
import { chooseClass, type Wishes } from "../upstream/wishes.ts";
import type { RequestBody } from "./body.ts";
import type { Env } from "./env.ts";
import type { Exchange } from "./exchange.ts";
import { localUpstream } from "./local-upstream.ts";
import type { Send } from "./outbound.ts";
import type { Routed } from "./routing.ts";

/** The Worker ends a request at `max_duration`. The objects' backstop waits a little longer. */
const BACKSTOP_GRACE_MS = 1000;

/** A routed request, and all that it needs on its way to an upstream. */
export interface Passage extends Routed {
  readonly exchange: Exchange;
  readonly request: Circumstances;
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
  readonly wishes: Wishes;
  readonly choice: Choice;
  readonly quoted: Quote;
  readonly trafficClass: TrafficClass | undefined;
  readonly paidCalls: readonly Call[];
}

export function classOf(
  { route, isJobRun }: Pick<Passage, "route" | "isJobRun">,
  plan: Plan | undefined,
  { capacity }: Upstream,
  wishes: Wishes,
): TrafficClass | undefined {
  const assigned = [isJobRun ? route.jobs?.className : undefined, plan?.className, route.className];
  return chooseClass(capacity?.classes ?? [], assigned, wishes.className);
}

/** The queue that the order would join, if its upstream has an object. */
export function laneOf({ choice: { upstream }, trafficClass }: Order): string | undefined {
  return upstream.capacity && `${upstream.name}/${trafficClass?.name ?? ""}`;
}

/** How much longer the caller will wait. A job gives each queue the same time. */
export function patienceMsOf({
  exchange,
  isJobRun,
  wishes: { deadlineMs },
}: Order): number | undefined {
  return deadlineMs === undefined || isJobRun
    ? deadlineMs
    : exchange.startedAtMs + deadlineMs - Date.now();
}

/** The request as the tenant's limits see it. */
export function baseFactsOf(
  { exchange, request, route, described }: Unsent,
  { tenant, plan, basePlan, key, keyHash }: Who,
  { calls }: Quote,
): Facts {
  return {
    requestId: exchange.id,
    tenant,
    plan,
    basePlan,
    key,
    keyHash,
    user: described.user,
    loggedUser: exchange.disguises?.get(described.user ?? ""),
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
export function factsOf(order: Order, caller: Caller): Facts {
  const { upstream } = order.choice;
  const base = baseFactsOf(order, caller, order.quoted);
  const model = base.calls[0]?.model;
  return {
    ...base,
    paidCalls: order.isJobRun ? [...order.described.calls, ...order.paidCalls] : order.paidCalls,
    supersedes: order.wishes.supersedeKey !== undefined,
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
): Pick<Ask, "requests" | "slots" | "reserve"> {
  const requests = Math.max(1, quoted.calls.filter((call) => !isControl(call)).length) * cost;
  const reserve = quoted.terms && reservedBy(quoted);
  return {
    requests,
    reserve,
    slots: Math.max(requests, Math.ceil((reserve?.tokens ?? 0) / tokensPerSlot)),
  };
}

/** The order as the upstream's capacity sees it. */
export function askOf(order: Order, isRetry: boolean): Ask {
  const {
    caller,
    route,
    described,
    quoted,
    wishes: { supersedeKey },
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
