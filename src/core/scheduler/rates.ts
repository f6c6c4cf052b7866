import { likelyCosts, withCap } from "../cost/fit.ts";
import type { Cost } from "../cost/observed-usage.ts";
import { fitToRooms, untouchedRooms } from "../limits/fit-costs.ts";
import { HOLD_MS, isBudget, isMetered, storedLimit, type HeldAmount } from "../limits/hold.ts";
import type { LimitChecker, Refused } from "../limits/limit-checker.ts";
import {
  RATE_METERS,
  WHOLE,
  type LimitCost,
  type LimitStatus,
  type RateLimit,
} from "../limits/limit.ts";
import { Settlement, type Amounts } from "../limits/settlement.ts";
import { BudgetHolds, type BudgetHoldStore } from "./budget-holds.ts";
import type { QuotaPressure } from "./quota.ts";
import type { Capacity, Closing, SlotGrant, SlotRequest } from "./types.ts";

/** How long a call is taken to hold its slots, to weigh slots against rates. */
const NOMINAL_CALL_MS = 1000;
const NOTHING: Amounts = { requests: 0, tokens: 0, spend: 0 };

const reservedBy = ({ requests, reserve }: SlotRequest): Amounts => ({ requests, ...reserve });

/** What a request that fits has been charged. */
export interface Charged {
  readonly kind: "charged";
  readonly terms: Pick<SlotGrant, "outputCap" | "holdId">;
  readonly settle: (closing: Closing, nowMs: number) => void;
}

/** What a request without a `demand` was charged in tokens and spend. It is plain JSON, and outlives a restart. */
export interface Receipt {
  readonly amounts: readonly HeldAmount[];
  readonly atMs: number;
}

/** An upstream's limits on `requests`, `tokens` and `spend`, which are checked as a tenant's are. */
export class Rates {
  #capacity: Capacity;
  readonly #limitChecker: LimitChecker;
  readonly #quota: QuotaPressure;
  readonly #holds: BudgetHolds;

  constructor(
    capacity: Capacity,
    limitChecker: LimitChecker,
    quota: QuotaPressure,
    holdStore?: BudgetHoldStore,
  ) {
    this.#holds = new BudgetHolds(limitChecker, holdStore);
    this.#capacity = capacity;
    this.#limitChecker = limitChecker;
    this.#quota = quota;
  }

  /**
   * Takes a new capacity. What was spent is kept. Charging nothing moves it to the new rates now,
   * not at the next call.
   */
  resize(capacity: Capacity, nowMs: number): void {
    this.#capacity = capacity;
    const { readings } = this.#limitChecker.decide(this.#noCosts, { lifetimeMs: 0 }, nowMs);
    this.#noteUsage(readings, nowMs);
  }

  read(nowMs: number): LimitStatus[] {
    this.#holds.expire(nowMs);
    return this.#limitChecker.read(this.#noCosts, nowMs);
  }

  /** The names of the rates that could not hold the request even when untouched. */
  exceededBy(request: SlotRequest): string[] {
    return fitToRooms(this.#limitCostsOf(request), request.demand, untouchedRooms)
      .limitCosts.filter(({ limit, amount }) => amount > limit.rate.capacity)
      .map(({ limit }) => limit.name);
  }

  /** A request's cost: for how many milliseconds it uses up whatever it takes the largest share of. */
  workOf(request: SlotRequest): number {
    const { slots } = this.#capacity;
    const work = Math.max(
      slots ? (request.slots / slots) * NOMINAL_CALL_MS : 0,
      ...this.#limitCostsOf(request).map(
        ({ limit: { rate }, amount }) =>
          (Math.min(amount, rate.capacity) / rate.amount) * rate.period.ms || 0,
      ),
    );
    return work > 0 ? work : Math.max(1, request.slots);
  }

  /** Charges a request's paces its likely case, and has its budgets hold the worst. */
  charge(request: SlotRequest, nowMs: number): Charged | Refused {
    const checker = this.#limitChecker;
    this.#holds.expire(nowMs);
    const { demand, lifetimeMs } = request;
    const { limitCosts, outputCap } = fitToRooms(this.#limitCostsOf(request), demand, (metered) =>
      checker.rooms(metered, nowMs),
    );
    const budgets = demand ? limitCosts.filter(({ limit }) => isBudget(limit)) : [];
    const areHeld = budgets.length > 0 && checker.wouldRefuse(budgets, nowMs).length === 0;
    const charged = areHeld ? limitCosts.filter((it) => !budgets.includes(it)) : limitCosts;
    const decision = checker.decide(charged, { lifetimeMs, refundable: RATE_METERS }, nowMs);
    this.#noteUsage(
      [...decision.readings, ...(areHeld ? this.#spentOf(budgets, nowMs) : [])],
      nowMs,
    );
    if (decision.kind === "refused") return decision;

    const reserve = (demand && likelyCosts(withCap(demand, outputCap))) ?? request.reserve;
    const amounts = budgets.flatMap(({ limit, partition, amount }) =>
      isMetered(limit) ? { limit: storedLimit(limit), partition, amount } : [],
    );
    const expiresAtMs = nowMs + lifetimeMs + HOLD_MS;
    const holdId =
      areHeld && reserve ? this.#holds.open({ amounts, reserve, expiresAtMs }, nowMs) : undefined;
    const settlement = new Settlement(decision.openCharges, {});
    const settle: Charged["settle"] = (closing, atMs) => {
      settlement.settle(this.#owedFor(reserve, closing), atMs);
      if (holdId !== undefined) this.settleHold(holdId, closing, atMs);
    };
    return {
      kind: "charged",
      terms: { ...(outputCap !== undefined && { outputCap }), ...(holdId && { holdId }) },
      settle,
    };
  }

  settleHold(id: string, closing: Closing, nowMs: number): void {
    this.#holds.settle(id, (reserve) => this.#owedFor(reserve, closing), nowMs);
  }

  receiptOf(request: SlotRequest, atMs: number): Receipt {
    const amounts = this.#limitCostsOf(request).flatMap(({ limit, partition, amount }) =>
      isMetered(limit) ? { limit: storedLimit(limit), partition, amount } : [],
    );
    return { amounts, atMs };
  }

  /** Moves the rates from what a receipt says to what the call used. */
  correct({ amounts, atMs }: Receipt, closing: Closing, nowMs: number): void {
    const reserve = Object.fromEntries(amounts.map(({ limit, amount }) => [limit.meter, amount]));
    const owed = this.#owedFor(reserve, closing);
    for (const paid of amounts) {
      const amount = (owed[paid.limit.meter] ?? paid.amount) - paid.amount;
      if (amount < 0) this.#limitChecker.giveBack(paid, -amount, atMs, nowMs);
      if (amount > 0) this.#limitChecker.chargeUnwritten([{ ...paid, amount }], nowMs, () => {});
    }
    this.#limitChecker.writeCounters();
  }

  get #noCosts(): LimitCost[] {
    return this.#capacity.rates.map((limit) => ({ limit, partition: WHOLE, amount: 0 }));
  }

  /** What a call that has ended is charged in the end. */
  #owedFor(reserve: Cost | undefined, { wasSent, used }: Closing): Amounts {
    if (!wasSent) return NOTHING;
    if (this.#capacity.refunds) return used;
    const tokens = Math.max(used.tokens ?? 0, reserve?.tokens ?? 0);
    const spend = Math.max(used.spend ?? 0, reserve?.spend ?? 0);
    return { tokens, spend };
  }

  #limitCostsOf(request: SlotRequest): LimitCost<RateLimit>[] {
    const reserved = reservedBy(request);
    return this.#capacity.rates.flatMap((limit) => {
      const amount = reserved[limit.meter];
      return amount === undefined ? [] : [{ limit, partition: WHOLE, amount }];
    });
  }

  /** Reads budgets without their holds, as a worst case is no reason to slow every tenant down. */
  #spentOf(budgets: readonly LimitCost[], nowMs: number): LimitStatus[] {
    return this.#limitChecker
      .read(budgets, nowMs)
      .map((it) => ({ ...it, remaining: it.remaining + (it.held ?? 0) }));
  }

  #noteUsage(statuses: readonly LimitStatus[], nowMs: number): void {
    if (statuses.length === 0) return;
    const fractions = statuses.map(({ limit, remaining }) => 1 - (remaining / limit || 0));
    this.#quota.noteCapacityUsed(Math.max(...fractions), nowMs);
  }
}
