import type { AttemptRecord } from "../../core/cost/usage-record.ts";
import { isControl } from "../../core/limits/control.ts";
import type { Call, Descriptor } from "../../core/limits/descriptor.ts";
import { fitToRooms, untouchedRooms } from "../../core/limits/fit-costs.ts";
import { WHOLE } from "../../core/limits/limit.ts";
import type { SlotRequest, TrafficClass } from "../../core/scheduler/types.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import { anonymousTenant } from "../../lib/util/names.ts";
import { reservedBy } from "../../policy/limit-costs.ts";
import type { Plan } from "../../policy/plans.ts";
import type { Policy, Target } from "../../policy/policy.ts";
import type { Scope } from "../request/scope.ts";
import type { Operation } from "../routing/operation.ts";
import { chooseClass } from "../routing/queue-options.ts";
import { holdRequestOf } from "./hold-calls.ts";
import { lowerCap, quote, type Quote } from "./quote.ts";

/** The Worker ends a request at `max_duration`. The objects' backstop waits a little longer. */
const BACKSTOP_GRACE_MS = 1000;
/** The tenant under which all callers without a tenant queue at an upstream. */
const NOBODY = anonymousTenant("nobody");

/** An operation as it is put to one of its route's targets: what it reserves there, and its queue. */
export interface Priced {
  readonly operation: Operation;
  readonly target: Target;
  readonly plan: Plan | undefined;
  readonly quote: Quote;
  readonly trafficClass: TrafficClass | undefined;
}

/** Prices an operation at a target, unless the caller's plan or the route does not allow it there. */
export function price(policy: Policy, operation: Operation, target: Target): Priced | Refusal {
  const { mode, caller, route, description, queue } = operation;
  const plan = caller && policy.plan(caller.plan);
  const quoted = quote(description, route, plan, target);
  if (quoted instanceof Refusal) return quoted;
  if (mode === "cache-hit") {
    const free = { calls: description.calls, terms: undefined };
    return { operation, target, plan, quote: free, trafficClass: undefined };
  }
  const jobClass = mode === "job-run" || mode === "job-submit" ? route.jobs?.className : undefined;
  const assigned = [jobClass, plan?.className, route.className];
  const trafficClass = chooseClass(
    target.upstream.capacity?.classes ?? [],
    assigned,
    queue.className,
  );
  return { operation, target, plan, quote: quoted, trafficClass };
}

/** The same operation, with the cap that a budget or a pace has left it. */
export function withLoweredCap(priced: Priced, cap: number | undefined): Priced {
  return cap === undefined ? priced : { ...priced, quote: lowerCap(priced.quote, cap) };
}

/** How much longer the caller will wait. A job gives each queue the same time. */
export function maxWaitMsOf({ mode, queue }: Operation, scope: Scope): number | undefined {
  return queue.deadlineMs === undefined || mode === "job-run"
    ? queue.deadlineMs
    : scope.startedAtMs + queue.deadlineMs - Date.now();
}

/** The forms of the request whose `requests` limits are charged already, by a job's submission or an earlier target. */
function paidCallsOf({ mode, description }: Operation, earlier: readonly AttemptRecord[]): Call[] {
  const { calls, generation } = description;
  const models = [...new Set(earlier.map(({ model }) => model))];
  const sent = models.flatMap((model) =>
    generation ? calls.map((call) => ({ ...call, model })) : calls,
  );
  return mode === "job-run" ? [...calls, ...sent] : sent;
}

/** The operation as the tenant's limits see it. */
export function descriptorOf(
  { operation, target, quote: quoted, trafficClass }: Priced,
  requestId: string,
  earlier: readonly AttemptRecord[],
  refillFactor: number,
): Descriptor {
  const { mode, caller, route, description, match, ip, queue } = operation;
  const { user, team, session } = description;
  const { name, capacity } = target.upstream;
  const isSubmission = mode === "job-submit";
  const meetsUpstream = !isSubmission && mode !== "cache-hit";
  return {
    requestId,
    tenant: caller?.tenant ?? NOBODY,
    plan: caller?.plan ?? "",
    basePlan: caller?.basePlan ?? "",
    key: caller?.key,
    keyHash: caller?.keyHash,
    user,
    team,
    loggedUser: description.pseudonyms?.get(user ?? ""),
    session,
    ip,
    route: route.name,
    path: match.path,
    method: match.method,
    calls: quoted.calls,
    cost: route.cost,
    isStream: description.stream !== "none",
    lifetimeMs: route.durationMsMax + BACKSTOP_GRACE_MS + (trafficClass?.waitMsMax ?? 0),
    ...(team && description.pseudonyms && { loggedTeam: description.pseudonyms.get(team) }),
    ...(description.isSocket && { isSocket: true }),
    ...(quoted.demand && { demand: quoted.demand }),
    ...(isSubmission && { isSubmission }),
    ...(mode === "job-run" && { isJob: true }),
    ...(caller?.keyHash !== undefined && { keyTeam: caller.team ?? "" }),
    ...(mode === "forward-auth" && { takesNoSlots: true }),
    // A job takes its hold each time that it runs.
    ...(quoted.terms && !isSubmission && { hold: holdRequestOf(quoted, name) }),
    ...(capacity && meetsUpstream && { lane: `${name}/${trafficClass?.name ?? ""}` }),
    ...((earlier.length > 0 || mode === "job-run") && {
      paidCalls: paidCallsOf(operation, earlier),
    }),
    ...(queue.supersedeKey !== undefined && { supersedes: true }),
    ...(refillFactor < 1 && meetsUpstream && { refillFactor }),
  };
}

/** What the operation takes of its upstream's capacity. */
export function sizeOf(priced: Priced): Pick<SlotRequest, "requests" | "slots" | "reserve"> {
  const { operation, target, quote: quoted } = priced;
  const { tokensPerSlot = Infinity } = target.upstream;
  const requests =
    Math.max(1, quoted.calls.filter((call) => !isControl(call)).length) * operation.route.cost;
  const reserve = quoted.terms && reservedBy(quoted);
  return {
    requests,
    reserve,
    slots: Math.max(requests, Math.ceil((reserve?.tokens ?? 0) / tokensPerSlot)),
  };
}

/** One attempt at the operation, as the upstream's capacity sees it. */
export function slotRequestOf(priced: Priced, scope: Scope, isRetry: boolean): SlotRequest {
  const { caller, route, description, queue } = priced.operation;
  const tenant = caller?.tenant ?? NOBODY;
  // Callers without a tenant cannot be told apart, so none may replace another.
  const maySupersede = caller !== undefined && queue.supersedeKey !== undefined && !isRetry;
  const { requests, slots, reserve } = sizeOf(priced);
  return {
    tenant,
    weight: priced.plan?.weight ?? 1,
    className: priced.trafficClass?.name,
    model: priced.quote.calls[0]?.model,
    requests,
    slots,
    reserve,
    demand: priced.quote.demand,
    isRetry,
    patienceMs: maxWaitMsOf(priced.operation, scope),
    supersedeKey: maySupersede
      ? JSON.stringify([tenant, description.user, queue.supersedeKey])
      : undefined,
    lifetimeMs: route.durationMsMax + BACKSTOP_GRACE_MS,
  };
}

/** Refuses a job that its only upstream could never take, which would otherwise wait until its deadline. */
export function refuseOversizedJob(priced: Priced): Refusal | undefined {
  const { capacity } = priced.target.upstream;
  if (!capacity || priced.operation.route.targets.length > 1) return undefined;
  const { requests, slots, reserve } = sizeOf(priced);
  const amounts = { requests, tokens: 0, spend: 0, messages: 0, ...reserve };
  const asked = capacity.rates.map((limit) => ({
    limit,
    partition: WHOLE,
    amount: amounts[limit.meter],
  }));
  const { limitCosts } = fitToRooms(asked, priced.quote.demand, untouchedRooms);
  const isTooLarge =
    slots > (capacity.slots ?? Infinity) ||
    limitCosts.some(({ limit, amount }) => amount > limit.rate.capacity);
  const message =
    "The job needs more than its upstream's capacity, or its model has no price there.";
  return isTooLarge ? new Refusal("cost_exceeds_limit", message) : undefined;
}
