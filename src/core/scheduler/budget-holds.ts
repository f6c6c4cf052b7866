import type { Cost } from "../cost/observed-usage.ts";
import type { HeldAmount } from "../limits/hold.ts";
import type { LimitChecker } from "../limits/limit-checker.ts";
import { RATE_METERS } from "../limits/limit.ts";
import type { Amounts } from "../limits/settlement.ts";

/** What one call to a model holds of its upstream's budgets. */
export interface BudgetHold {
  readonly id: string;
  /** The call's worst case. */
  readonly amounts: readonly HeldAmount[];
  /** The call's likely case, which it costs if nobody says what it used. */
  readonly reserve: Required<Cost>;
  readonly expiresAtMs: number;
}

export interface BudgetHoldStore {
  list(): BudgetHold[];
  add(hold: BudgetHold): void;
  delete(id: string): void;
}

/** The holds on an upstream's budgets. They are stored, so a restart neither frees nor spends them. */
export class BudgetHolds {
  readonly #limitChecker: LimitChecker;
  readonly #store: BudgetHoldStore | undefined;
  readonly #open = new Map<string, BudgetHold>();
  #nextExpiryMs = Infinity;
  #serial = 0;

  constructor(limitChecker: LimitChecker, store: BudgetHoldStore | undefined) {
    this.#limitChecker = limitChecker;
    this.#store = store;
    for (const hold of store?.list() ?? []) this.#take(hold);
  }

  /** Opens a hold, and returns its id. */
  open(terms: Omit<BudgetHold, "id">, nowMs: number): string {
    let id: string;
    do id = `${nowMs}-${this.#serial++}`;
    while (this.#open.has(id));
    const hold = { ...terms, id };
    this.#store?.add(hold);
    this.#take(hold);
    return id;
  }

  /** Ends a hold at what `owedFor` makes of its reservation. Only the first call counts. */
  settle(id: string, owedFor: (reserve: Required<Cost>) => Amounts, nowMs: number): void {
    const hold = this.#open.get(id);
    if (!hold) return;
    this.#open.delete(id);
    this.#store?.delete(id);
    this.#limitChecker.release(hold.amounts);
    const owed = owedFor(hold.reserve);
    // A charge of nothing is never refused, and may then be closed at any amount.
    const nothing = hold.amounts.map((held) => ({ ...held, amount: 0 }));
    const options = { lifetimeMs: 0, refundable: RATE_METERS };
    const decision = this.#limitChecker.decide(nothing, options, nowMs);
    for (const { meter, settle } of decision.kind === "admitted" ? decision.openCharges : [])
      if (meter === "tokens" || meter === "spend")
        settle(owed[meter] ?? hold.reserve[meter], nowMs);
  }

  /** Settles the overdue holds, whose Workers died together with the object. */
  expire(nowMs: number): void {
    if (nowMs < this.#nextExpiryMs) return;
    this.#nextExpiryMs = Infinity;
    for (const { id, expiresAtMs } of this.#open.values()) {
      if (expiresAtMs <= nowMs) this.settle(id, (reserve) => reserve, nowMs);
      else this.#nextExpiryMs = Math.min(this.#nextExpiryMs, expiresAtMs);
    }
  }

  #take(hold: BudgetHold): void {
    this.#open.set(hold.id, hold);
    this.#limitChecker.hold(hold.amounts);
    this.#nextExpiryMs = Math.min(this.#nextExpiryMs, hold.expiresAtMs);
  }
}
