import { isMetered } from "./hold.ts";
import { HELD_RETRY_MS, isOnlyHeld, type Shortfall } from "../cost/fit.ts";
import type { Counter } from "./algorithms/counter.ts";
import { capacityOf, type LimitCost, type LimitStatus, type RateLimit } from "./limit.ts";

/*
 * A cost with `allowances` is paid by those first, and by its own limit only for the rest. An
 * allowance may have allowances of its own. Several that stand side by side are all charged, so they
 * cover only as much as the emptiest of them can.
 */

type Cost = LimitCost<RateLimit>;

/** Where one partition of a limit stands. */
export interface Standing {
  readonly counter: Counter;
  readonly held: number;
}

/** A cost and all of its allowances, the allowances first. */
export function withAllowances<Node extends LimitCost>(cost: Node): Node[] {
  const { allowances = [] } = cost;
  return [...(allowances as readonly Node[]).flatMap(withAllowances), cost];
}

function roomBefore<Node extends LimitCost>(cost: Node, roomOf: (it: Node) => number): number {
  const allowances = cost.allowances as readonly Node[] | undefined;
  return allowances ? Math.min(...allowances.map((it) => combinedRoom(it, roomOf))) : 0;
}

/** What a limit and its allowances can cover together. One's debt takes nothing from the others. */
export function combinedRoom<Node extends LimitCost>(
  cost: Node,
  roomOf: (it: Node) => number,
): number {
  return roomBefore(cost, roomOf) + Math.max(0, roomOf(cost));
}

/** The most that a limit and its allowances could ever admit at once. */
export function combinedSize(cost: LimitCost): number {
  return combinedRoom(cost, ({ limit }) => capacityOf(limit));
}

/** Divides `amount` among a cost and its allowances. What none has room for falls to the cost's own limit. */
export function split<Node extends LimitCost>(
  cost: Node,
  amount: number,
  roomOf: (it: Node) => number,
): [node: Node, part: number][] {
  const covered = Math.min(amount, roomBefore(cost, roomOf));
  const allowances = (cost.allowances ?? []) as readonly Node[];
  return [...allowances.flatMap((it) => split(it, covered, roomOf)), [cost, amount - covered]];
}

/** Marks the statuses of the limits whose shortage an allowance or a target makes up for. */
export function markCovered(statuses: LimitStatus[], costs: readonly LimitCost[]): LimitStatus[] {
  if (costs.length === 0) return statuses;
  const statusOf = ({ limit }: LimitCost): LimitStatus | undefined =>
    statuses.find(({ name, meter }) => name === limit.name && meter === limit.meter);
  const leftOf = (cost: LimitCost): number => statusOf(cost)?.remaining ?? 0;
  const coveredIn = (cost: LimitCost): LimitCost[] => {
    const { allowances } = cost;
    if (!allowances) return [];
    const before = roomBefore(cost, leftOf);
    if (leftOf(cost) > before) return allowances.flatMap(withAllowances);
    return [...allowances.flatMap(coveredIn), cost];
  };
  const covered = new Set(costs.flatMap(coveredIn).map(statusOf));
  return statuses.map((it) => (covered.has(it) ? { ...it, isCovered: true } : it));
}

export function unspentOf({ counter }: Standing): number {
  return counter.remaining();
}

export function freeOf({ counter, held }: Standing): number {
  return counter.remaining() - held;
}

/** What a limit and its allowances have free together, and how much more they would have without holds. */
export function combinedFigures(
  cost: Cost,
  standingOf: (it: Cost) => Standing,
): Omit<Shortfall, "needed"> {
  const free = combinedRoom(cost, (it) => freeOf(standingOf(it)));
  return { free, held: combinedRoom(cost, (it) => unspentOf(standingOf(it))) - free };
}

/** A wait after which `needed` fits: for the limit's own refill or its allowances', whichever is sooner. */
function refillWaitMs(cost: Cost, needed: number, standingOf: (it: Cost) => Standing): number {
  const { counter } = standingOf(cost);
  const own = needed - roomBefore(cost, (it) => unspentOf(standingOf(it)));
  if (own <= 0) return 0;
  const ownWaitMs = own > counter.rate.capacity ? Infinity : counter.waitMs(own);
  if (ownWaitMs === 0 || !cost.allowances) return ownWaitMs;
  const rest = needed - counter.remaining();
  const waitsMs = cost.allowances.map((it) => refillWaitMs(it, rest, standingOf));
  return Math.min(ownWaitMs, Math.max(...waitsMs));
}

/** Why a limit and its allowances cannot cover a cost together. Returns nothing if they can. */
export function combinedLack(
  cost: Cost,
  standingOf: (it: Cost) => Standing,
): { waitMs: number; shortfall?: Shortfall } | undefined {
  const shortfall = { needed: cost.amount, ...combinedFigures(cost, standingOf) };
  if (cost.amount <= shortfall.free) return undefined;
  const waitMs = isOnlyHeld(shortfall)
    ? HELD_RETRY_MS
    : refillWaitMs(cost, cost.amount, standingOf);
  return isMetered(cost.limit) ? { waitMs, shortfall } : { waitMs };
}
