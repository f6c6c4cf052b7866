import type { Ledger, Refused } from "../limits/ledger.ts";
import { RATE_METERS, WHOLE, type Demand, type RateLimit, type Reading } from "../limits/limit.ts";
import { Settlement, type Amounts } from "../limits/settlement.ts";
import type { QuotaPressure } from "./quota.ts";
import type { Ask, Capacity, Closing } from "./terms.ts";

/** To weigh slots against rates, a call is taken to hold its slots for this long. */
const NOMINAL_CALL_MS = 1000;
const NOTHING: Amounts = { requests: 0, tokens: 0, spend: 0 };

const reservedBy = ({ requests, reserve }: Ask): Amounts => ({ requests, ...reserve });

/** An upstream's `requests`, `tokens` and `spend`, kept in a ledger like a tenant's. */
export class Rates {
  #capacity: Capacity;
  readonly #ledger: Ledger;
  readonly #quota: QuotaPressure;

  constructor(capacity: Capacity, ledger: Ledger, quota: QuotaPressure) {
    this.#capacity = capacity;
    this.#ledger = ledger;
    this.#quota = quota;
  }

  /** What was spent is kept. Charging nothing moves it to the new rates now, not at the next call. */
  resize(capacity: Capacity, nowMs: number): void {
    this.#capacity = capacity;
    const demands = capacity.rates.map((limit) => ({ limit, partition: WHOLE, amount: 0 }));
    this.#noteReadings(this.#ledger.decide(demands, { lifetimeMs: 0 }, nowMs).readings, nowMs);
  }

  /** The names of the rates that could not hold the ask even when untouched. */
  exceededBy(ask: Ask): string[] {
    return this.#demandsOf(ask)
      .filter(({ limit, amount }) => amount > limit.rate.capacity)
      .map(({ limit }) => limit.name);
  }

  /** An ask's cost: for how many milliseconds it uses up whatever it takes the largest share of. */
  workOf(ask: Ask): number {
    const { slots } = this.#capacity;
    const work = Math.max(
      slots ? (ask.slots / slots) * NOMINAL_CALL_MS : 0,
      ...this.#demandsOf(ask).map(
        ({ limit: { rate }, amount }) => (amount / rate.amount) * rate.period.ms || 0,
      ),
    );
    return work > 0 ? work : Math.max(1, ask.slots);
  }

  charge(ask: Ask, nowMs: number): Settlement | Refused {
    const terms = { lifetimeMs: ask.lifetimeMs, refundable: RATE_METERS };
    const decision = this.#ledger.decide(this.#demandsOf(ask), terms, nowMs);
    this.#noteReadings(decision.readings, nowMs);
    if (decision.kind === "refused") return decision;
    return new Settlement(decision.openCharges, reservedBy(ask));
  }

  settle(ask: Ask, settlement: Settlement, { wasSent, used }: Closing, nowMs: number): void {
    if (!wasSent) return settlement.settle(NOTHING, nowMs);
    if (this.#capacity.refunds) return settlement.settle(used, nowMs);
    const tokens = Math.max(used.tokens ?? 0, ask.reserve?.tokens ?? 0);
    const spend = Math.max(used.spend ?? 0, ask.reserve?.spend ?? 0);
    settlement.settle({ tokens, spend }, nowMs);
  }

  #demandsOf(ask: Ask): Demand<RateLimit>[] {
    const reserved = reservedBy(ask);
    return this.#capacity.rates.flatMap((limit) => {
      const amount = reserved[limit.meter];
      return amount === undefined ? [] : [{ limit, partition: WHOLE, amount }];
    });
  }

  #noteReadings(readings: readonly Reading[], nowMs: number): void {
    if (readings.length === 0) return;
    const fractions = readings.map(({ limit, remaining }) => 1 - (remaining / limit || 0));
    this.#quota.noteCapacityUsed(Math.max(...fractions), nowMs);
  }
}
