import { finalCost, type FinalCost, type Stage } from "../../core/cost/final-cost.ts";
import { fromNanos } from "../../core/cost/money.ts";
import {
  mergeObservedUsage,
  type Cost,
  type ObservedUsage,
} from "../../core/cost/observed-usage.ts";
import type { LogFields } from "../../lib/util/log.ts";
import { reservedBy } from "../../policy/limit-costs.ts";
import type { Quote } from "./quote.ts";

/** Gathers what becomes known of one request's cost, until the request ends. */
export class CostMeter {
  stage: Stage = "unsent";
  /** The relay died with what it had seen, so the reservation stands. */
  isUsageLost = false;
  readonly #calls: Quote["calls"];
  readonly #terms: Quote["terms"];
  #evidence: ObservedUsage = {};

  constructor({ calls, terms }: Quote) {
    this.#calls = calls;
    this.#terms = terms;
  }

  /** Whether the provider's usage must be read from a plain response. */
  get readsUsage(): boolean {
    return this.#terms?.kind === "model";
  }

  /** Whether a model was asked for output, and none went by. */
  get isEmpty(): boolean {
    const terms = this.#terms;
    return (
      terms?.kind === "model" &&
      terms.outputTokens > 0 &&
      !terms.runsInBackground &&
      !this.#evidence.outputTokensSeen
    );
  }

  observe(evidence: ObservedUsage | undefined): void {
    if (evidence) this.#evidence = mergeObservedUsage(this.#evidence, evidence);
  }

  /** What to settle at. A figure that is absent keeps its reservation. */
  cost(): Cost {
    const { tokens, spend } = this.#finalCost() ?? {};
    return { tokens, spend };
  }

  logFields(): LogFields {
    const reckoning = this.#finalCost();
    if (!reckoning) return {};
    const { tokens, spend, basis } = reckoning;
    return {
      tokens,
      spend: spend === undefined ? undefined : fromNanos(spend),
      usage: basis,
      usage_ignored: this.#evidence.hadBadFigure || undefined,
    };
  }

  #finalCost(): FinalCost | undefined {
    if (!this.#terms) return undefined;
    if (!this.isUsageLost) return finalCost(this.#terms, this.stage, this.#evidence);
    const { tokens, spend } = reservedBy({ calls: this.#calls });
    // A model without a price reserves an infinite amount.
    return { tokens, spend: spend === Infinity ? undefined : spend, basis: "reserved" };
  }
}
