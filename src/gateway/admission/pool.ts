import type { AttemptRecord } from "../../core/cost/usage-record.ts";
import { UPSTREAMS } from "../../core/metrics/catalog.ts";
import { rankFor } from "../../core/scheduler/rendezvous.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import type { Target } from "../../policy/policy.ts";
import { metrics } from "../../runtime/reporter.ts";
import type { Scope } from "../request/scope.ts";
import type { Operation } from "../routing/operation.ts";
import type { Admission } from "./admission.ts";
import { admit } from "./admit.ts";
import { findPlace, isDecisive, setbackKey, type Place } from "./find-place.ts";
import type { Gateway } from "./gateway.ts";
import type { NotAdmitted } from "./limit-refusal.ts";
import type { StalePlan } from "./limiter.ts";
import { maxWaitMsOf, price, type Priced } from "./priced.ts";
import { stateIn } from "./provider-state.ts";
import { isShed, isTicket, UNSENT } from "./upstream-gate.ts";

/*
 * A tenant's limits admit a request at its first member's prices, before any upstream is asked. If
 * another member then gives it a place, it is admitted again at that one's, with its `requests` paid.
 */

export type Admitted = Admission | NotAdmitted | StalePlan;

/** One request's way into a pool. */
export interface PoolRequest {
  readonly gateway: Gateway;
  readonly operation: Operation;
  readonly scope: Scope;
  /** The members that it has not been sent to yet, in its tenant's order. */
  readonly members: readonly Target[];
  /** Its attempts so far, at earlier targets. */
  readonly earlier: readonly AttemptRecord[];
}

/** The lane of a request for which the shed of a whole pool does not speak. No shed is kept for it. */
const UNCACHED_LANE = "+";

/** A pool's members in the order in which a caller prefers them. */
export function membersFor(pool: readonly Target[], { caller, ip }: Operation): Target[] {
  return rankFor(caller?.tenant ?? ip ?? "", pool);
}

/** Whether a request can be answered only by the member that stores what it names. */
export function isPinned(operation: Operation): boolean {
  return stateIn(operation).length > 0;
}

/** Whether a member with other prices might not be refused. */
function restsOnPrice({ refusal, refused }: NotAdmitted): boolean {
  if (refused) return refused.violations.every(({ meter }) => meter === "spend");
  return refusal.code === "model_not_priced" || refusal.code === "bad_request";
}

function isSetBack({ gateway, operation }: PoolRequest, target: Target): boolean {
  return gateway.setbacks.has(setbackKey({ target, operation }), Date.now());
}

/** Admits a request at the member that made the state which it names. */
async function admitAtOwner(request: PoolRequest): Promise<Admitted> {
  const { gateway, operation, scope, members, earlier } = request;
  const { route } = operation;
  const checked = { ...operation, route: { ...route, allowsProviderState: false } };
  const [first] = members;
  if (!first) throw new Error("A pool has no member left");
  let answer: Admitted | undefined;
  if (stateIn(operation).every(({ providerId }) => providerId)) {
    for (const target of members) {
      answer = await admit(gateway, checked, target, scope, earlier);
      if (answer.kind !== "unowned") return answer;
    }
  }
  // State that no member is known to have made is looked for at the tenant's first.
  return answer && !route.allowsProviderState
    ? answer
    : admit(gateway, operation, first, scope, earlier);
}

/** The tenant's order, but with the members that have had a setback last. */
function inTurn(request: PoolRequest): Target[] {
  return request.members.toSorted(
    (a, b) => Number(isSetBack(request, a)) - Number(isSetBack(request, b)),
  );
}

/** The request at each of its members in turn, less those where its plan or route does not allow it. */
function pricedInTurn(request: PoolRequest): Priced[] {
  return inTurn(request)
    .map((target) => price(request.gateway.policy, request.operation, target))
    .filter((priced): priced is Priced => !(priced instanceof Refusal));
}

/** Whether one of those `asked` comes after the member that gave this place, and may have room too. */
function hasSpare(request: PoolRequest, asked: readonly Priced[], place: Place): boolean {
  const { priced, answer } = place;
  const later = asked.slice(asked.indexOf(priced) + 1);
  return (
    isTicket(answer) && !answer.hasQueued && later.some((it) => !isSetBack(request, it.target))
  );
}

/** Admits a request at the first member at whose prices its tenant's limits allow it. Asks no upstream. */
export async function admitAtFirst(request: PoolRequest): Promise<Admitted> {
  const { gateway, operation, scope, earlier } = request;
  if (isPinned(operation)) return admitAtOwner(request);
  let first: NotAdmitted | undefined;
  for (const target of inTurn(request)) {
    const pool = earlier.length === 0 ? target.pool : undefined;
    const lane = pool?.map(({ upstream }) => upstream.name).join("+") ?? UNCACHED_LANE;
    const answer = await admit(gateway, operation, target, scope, earlier, { lane });
    if (answer.kind !== "declined" || !restsOnPrice(answer)) return answer;
    first ??= answer;
  }
  if (!first) throw new Error("A pool has no member left");
  return first;
}

/** Gets an admitted request a place at one of `candidates`, and the admission that goes with it. */
async function place(
  request: PoolRequest,
  payer: Admission,
  candidates: readonly Priced[],
): Promise<Admitted> {
  const { gateway, operation, scope, earlier } = request;
  for (let left = candidates; ;) {
    const found = await findPlace(gateway, left, scope);
    const { priced, answer } = found;
    const isSpareLeft = hasSpare(request, left, found);
    const isAtPayers = priced === payer.priced && left === candidates;
    if (isAtPayers || !isTicket(answer) || scope.interruption) {
      const isWhole = left.length === priced.target.pool?.length && earlier.length === 0;
      const isOwn = isShed(answer) && !isWhole;
      payer.offer(isOwn ? { ...answer, isRepeatable: false } : answer, isSpareLeft);
      return payer;
    }

    if (left === candidates) await payer.grant.releaseLeasedSlot?.();
    const terms = { lane: UNCACHED_LANE, payer };
    const moved = await admit(gateway, operation, priced.target, scope, earlier, terms);
    if (moved.kind === "admitted") {
      payer.handOver();
      moved.offer(answer, isSpareLeft);
      return moved;
    }
    await answer.close(UNSENT)?.catch(() => {});
    left = left.filter((it) => it !== priced);
    if (moved.kind !== "declined" || !restsOnPrice(moved) || left.length === 0) {
      await payer.abandon();
      return moved;
    }
  }
}

/**
 * Finds a place for a request that `admitAtFirst` has admitted. The `slot` of the admission that it
 * returns gives that place, or the pool's refusal.
 */
export async function placeInPool(request: PoolRequest, admission: Admission): Promise<Admitted> {
  const { operation, scope } = request;
  const isLate = (maxWaitMsOf(operation, scope) ?? 0) < 0;
  if (isLate || scope.interruption || isPinned(operation)) return admission;
  const { priced } = admission;
  const others = pricedInTurn(request).filter(({ target }) => target !== priced.target);
  return place(request, admission, [priced, ...others]);
}

/**
 * Moves a request from the member at which it has `failed` to another that gives it a place. If none
 * gives one, it returns nothing, and `failed` is still good for a retry.
 */
export async function moveInPool(
  request: PoolRequest,
  failed: Admission,
): Promise<Admitted | undefined> {
  const { gateway, operation, scope } = request;
  failed.endAttempt();
  let moved: Admitted | undefined;
  for (let left = pricedInTurn(request); left.length > 0;) {
    const found = await findPlace(gateway, left, scope);
    if (!isDecisive(found)) break;
    const { priced, answer } = found;
    const { attempts } = await failed.abandon();
    moved = await admit(gateway, operation, priced.target, scope, attempts, {
      lane: UNCACHED_LANE,
    });
    if (moved.kind === "admitted") moved.offer(answer, hasSpare(request, left, found));
    else if (isTicket(answer)) await answer.close(UNSENT)?.catch(() => {});
    if (moved.kind !== "declined" || !restsOnPrice(moved)) break;
    left = left.filter((it) => it !== priced);
  }
  return moved;
}

/** Admits a request to a pool, and finds it a place there. */
export async function admitToPool(request: PoolRequest): Promise<Admitted> {
  const admission = await admitAtFirst(request);
  return admission.kind === "admitted" ? placeInPool(request, admission) : admission;
}

/** Counts and logs which member a request was sent to, and whether its tenant prefers another. */
export function recordMember({ priced, scope }: Admission, preferred: Target | undefined): void {
  const { operation, target } = priced;
  const isPreferred = target === preferred;
  const labels = [operation.route.name, target.upstream.name, String(isPreferred)] as const;
  metrics.add(UPSTREAMS.poolCalls, labels);
  scope.addToLog({
    upstream: target.upstream.name,
    preferred: isPreferred ? undefined : preferred?.upstream.name,
  });
}
