import type { Room } from "../cost/fit.ts";
import { withSpent } from "./algorithms/index.ts";
import type { Claim, CounterCache } from "./counter-cache.ts";
import { isBudget, storedLimit, type HeldAmount, type MeteredLimit } from "./hold.ts";
import { partitionKey, type LimitCost, type RateLimit } from "./limit.ts";
import {
  freeOf,
  combinedFigures,
  combinedLack,
  combinedRoom,
  combinedSize,
  split,
  unspentOf,
  withAllowances,
  type Standing,
} from "./overflow.ts";
import type { OpenCharge } from "./settlement.ts";

type Cost = LimitCost<RateLimit>;

/** What all holds together take of each partition, by its `partitionKey`. */
export interface HeldTotals {
  get(id: string): number;
  add(id: string, amount: number): void;
}

/**
 * Decides on, holds and charges the costs that have allowances.
 *
 * A hold takes what the allowances have free, and the rest from their target. A settlement takes
 * what they have unspent, whatever others hold, or a call would pay with credit while its allowance
 * was only reserved. The holds that this crowds out then move to the target.
 */
export class Allowances {
  readonly #counters: CounterCache;
  readonly #held: HeldTotals;
  /**
   * Where each hold takes its room, by its list of allowances, which a copy of it shares. This is not
   * stored, as the same rule places a hold again.
   */
  readonly #placed = new Map<unknown, { held: HeldAmount; parts: [id: string, part: number][] }>();

  constructor(counters: CounterCache, held: HeldTotals) {
    this.#counters = counters;
    this.#held = held;
  }

  /** The counters of some costs and of their allowances, for reading. */
  claims(costs: readonly Cost[], nowMs: number): Claim[] {
    return this.#counters.claim(costs.flatMap(withAllowances), nowMs);
  }

  room(cost: LimitCost<MeteredLimit>, nowMs: number): Room {
    const figures = combinedFigures(cost, (it) => this.#standingOf(it, nowMs));
    const { limit } = cost;
    const isInDebt = this.#standingOf(cost, nowMs).counter.debt() > 0;
    const size = combinedSize(cost);
    return { meter: limit.meter, isBudget: isBudget(limit), size, isInDebt, ...figures };
  }

  /** Why each cost does not fit, if it does not. The costs of one batch may draw on the same limit. */
  lacks(costs: readonly Cost[], nowMs: number): ReturnType<typeof combinedLack>[] {
    const taken = new Map<string, number>();
    const standingOf = (cost: Cost): Standing => {
      const { counter, held } = this.#standingOf(cost, nowMs);
      return { counter: withSpent(counter, taken.get(partitionKey(cost)) ?? 0), held };
    };
    return costs.map((cost, index) => {
      const lack = combinedLack(cost, standingOf);
      if (lack || index === costs.length - 1) return lack;
      for (const [node, part] of split(cost, cost.amount, (it) => freeOf(standingOf(it))))
        taken.set(partitionKey(node), (taken.get(partitionKey(node)) ?? 0) + part);
      return undefined;
    });
  }

  /** How much of a cost each limit would take now. */
  parts<Node extends Cost>(cost: Node, nowMs: number): [node: Node, part: number][] {
    return split(cost, cost.amount, (it) => freeOf(this.#standingOf(it, nowMs)));
  }

  charge(cost: Cost, nowMs: number): void {
    for (const [node, part] of this.parts(cost, nowMs))
      if (part > 0) this.#claimInForce(node, nowMs).stored.charge(part);
  }

  chargeRefundable(cost: Cost, nowMs: number): OpenCharge {
    const charged = this.parts(cost, nowMs).filter(([, part]) => part > 0);
    const paid = new Map(charged);
    const settles = new Map(
      charged.map(([it, part]) => [
        it,
        this.#claimInForce(it, nowMs).stored.chargeRefundable(part),
      ]),
    );
    const settle = (used: number, atMs: number): void => {
      for (const [node, part] of this.#resplit(cost, used, (it) => paid.get(it) ?? 0, atMs)) {
        const close = settles.get(node);
        if (close) close(part, atMs);
        else if (part > 0) this.#claimInForce(node, atMs).stored.charge(part);
      }
    };
    return { meter: cost.limit.meter, amount: cost.amount, settle };
  }

  /** Turns a cost into what a hold stores of it. */
  toHeld(cost: LimitCost<MeteredLimit>, nowMs: number): HeldAmount {
    const { partition } = this.#claimInForce(cost, nowMs);
    const allowances = cost.allowances?.map((it) => this.toHeld(it, nowMs));
    return { limit: storedLimit(cost.limit), partition, amount: cost.amount, allowances };
  }

  hold(held: HeldAmount, nowMs: number): void {
    const parts = this.parts(held, nowMs).map(([it, part]): [string, number] => [
      partitionKey(it),
      part,
    ]);
    this.#placed.set(held.allowances, { held, parts });
    for (const [id, part] of parts) this.#held.add(id, part);
  }

  release(held: HeldAmount): void {
    for (const [id, part] of this.#placed.get(held.allowances)?.parts ?? [])
      this.#held.add(id, -part);
    this.#placed.delete(held.allowances);
  }

  /**
   * Divides all that a hold has cost. What an expiry has `paid` already counts towards it. `pending`
   * is what the hold's other amounts are about to be charged.
   */
  splitCost(
    held: HeldAmount,
    total: number,
    nowMs: number,
    pending: ReadonlyMap<Cost, number>,
  ): [node: HeldAmount, part: number][] {
    const pendingIn = (node: Cost): number =>
      [...pending].reduce(
        (sum, [it, part]) => sum + (partitionKey(it) === partitionKey(node) ? part : 0),
        0,
      );
    return this.#resplit(held, total, ({ paid = 0 }) => paid, nowMs, pendingIn);
  }

  /** Places every hold anew, if one of `charged` is now short of what is held in it. */
  makeWay(charged: readonly Cost[], nowMs: number): void {
    const isCrowded = (it: Cost): boolean => freeOf(this.#standingOf(it, nowMs)) < 0;
    if (this.#placed.size === 0 || !charged.some(isCrowded)) return;
    const holds = [...this.#placed.values()].map(({ held }) => held);
    for (const held of holds) this.release(held);
    for (const held of holds) this.hold(held, nowMs);
  }

  /** Divides a corrected cost. A refund goes to the target first, and an excess to the allowances. */
  #resplit<Node extends Cost>(
    cost: Node,
    total: number,
    paidBy: (it: Node) => number,
    nowMs: number,
    pendingIn: (it: Node) => number = () => 0,
  ): [node: Node, part: number][] {
    const isRefund = total <= combinedRoom(cost, paidBy);
    const roomOf = (it: Node): number =>
      paidBy(it) +
      (isRefund ? 0 : Math.max(0, unspentOf(this.#standingOf(it, nowMs)) - pendingIn(it)));
    return split(cost, total, roomOf);
  }

  #claim(cost: Cost, nowMs: number): Claim {
    const [claim] = this.#counters.claim([cost], nowMs);
    if (!claim) throw new Error("A cost got no counter");
    return claim;
  }

  #claimInForce(cost: Cost, nowMs: number): Claim {
    const claim = this.#claim(cost, nowMs);
    claim.stored.counterAt(cost.limit.rate, nowMs);
    return claim;
  }

  #standingOf(cost: Cost, nowMs: number): Standing {
    const { stored, id } = this.#claim(cost, nowMs);
    return { counter: stored.peekAt(cost.limit.rate, nowMs), held: this.#held.get(id) };
  }
}
