import type { LimitChecker, Refused } from "../limits/limit-checker.ts";
import {
  RATE_METERS,
  WHOLE,
  type LimitCost,
  type LimitStatus,
  type RateLimit,
} from "../limits/limit.ts";
import { Settlement, type Amounts } from "../limits/settlement.ts";
import type { QuotaPressure } from "./quota.ts";
import type { Capacity, Closing, SlotRequest } from "./types.ts";

/** How long a call is taken to hold its slots, to weigh slots against rates. */
const NOMINAL_CALL_MS = 1000;
const NOTHING: Amounts = { requests: 0, tokens: 0, spend: 0 };

const reservedBy = ({ requests, reserve }: SlotRequest): Amounts => ({ requests, ...reserve });

/** An upstream's limits on `requests`, `tokens` and `spend`, which are checked as a tenant's are. */
export class Rates {
  #capacity: Capacity;
  readonly #limitChecker: LimitChecker;
  readonly #quota: QuotaPressure;

  constructor(capacity: Capacity, limitChecker: LimitChecker, quota: QuotaPressure) {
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
    const limitCosts = capacity.rates.map((limit) => ({ limit, partition: WHOLE, amount: 0 }));
    const { readings } = this.#limitChecker.decide(limitCosts, { lifetimeMs: 0 }, nowMs);
    this.#noteUsage(readings, nowMs);
  }

  /** The names of the rates that could not hold the request even when untouched. */
  exceededBy(request: SlotRequest): string[] {
    return this.#limitCostsOf(request)
      .filter(({ limit, amount }) => amount > limit.rate.capacity)
      .map(({ limit }) => limit.name);
  }

  /** A request's cost: for how many milliseconds it uses up whatever it takes the largest share of. */
  workOf(request: SlotRequest): number {
    const { slots } = this.#capacity;
    const work = Math.max(
      slots ? (request.slots / slots) * NOMINAL_CALL_MS : 0,
      ...this.#limitCostsOf(request).map(
        ({ limit: { rate }, amount }) => (amount / rate.amount) * rate.period.ms || 0,
      ),
    );
    return work > 0 ? work : Math.max(1, request.slots);
  }

  charge(request: SlotRequest, nowMs: number): Settlement | Refused {
    const options = { lifetimeMs: request.lifetimeMs, refundable: RATE_METERS };
    const decision = this.#limitChecker.decide(this.#limitCostsOf(request), options, nowMs);
    this.#noteUsage(decision.readings, nowMs);
    if (decision.kind === "refused") return decision;
    return new Settlement(decision.openCharges, reservedBy(request));
  }

  /** What a call that has ended is charged in the end. */
  owedBy(request: SlotRequest, { wasSent, used }: Closing): Amounts {
    if (!wasSent) return NOTHING;
    if (this.#capacity.refunds) return used;
    const tokens = Math.max(used.tokens ?? 0, request.reserve?.tokens ?? 0);
    const spend = Math.max(used.spend ?? 0, request.reserve?.spend ?? 0);
    return { tokens, spend };
  }

  #limitCostsOf(request: SlotRequest): LimitCost<RateLimit>[] {
    const reserved = reservedBy(request);
    return this.#capacity.rates.flatMap((limit) => {
      const amount = reserved[limit.meter];
      return amount === undefined ? [] : [{ limit, partition: WHOLE, amount }];
    });
  }

  #noteUsage(statuses: readonly LimitStatus[], nowMs: number): void {
    if (statuses.length === 0) return;
    const fractions = statuses.map(({ limit, remaining }) => 1 - (remaining / limit || 0));
    this.#quota.noteCapacityUsed(Math.max(...fractions), nowMs);
  }
}
