import { finalCost, type FinalCost, type Stage } from "../../core/cost/final-cost.ts";
import { mergeObservedUsage, type ObservedUsage } from "../../core/cost/observed-usage.ts";
import type { UsageRecord } from "../../core/cost/usage-record.ts";
import type { UsageScanner } from "../../core/protocols/protocol.ts";
import { reservedBy } from "../../policy/limit-costs.ts";
import type { Quote } from "./quote.ts";

/** The quote of something that uses no tokens and no money. */
export const UNMETERED: Quote = { calls: [], terms: undefined };
const FREE = { charged: {}, basis: undefined, hadBadFigure: false };

/** Gathers what becomes known of one attempt's cost, until it ends. */
export class CostMeter {
  stage: Stage = "unsent";
  /** Whether the relay died with what it had seen, so that the reservation stands. */
  isUsageLost = false;
  readonly #quote: Quote;
  #observed: ObservedUsage = {};
  #scanner: UsageScanner | undefined;

  constructor(quote: Quote) {
    this.#quote = quote;
  }

  /** Whether the provider's usage must be read from a plain response. */
  get readsUsage(): boolean {
    return this.#quote.terms?.kind === "model";
  }

  /** Whether a model was asked for output, and none went by. */
  get isEmpty(): boolean {
    const { terms } = this.#quote;
    const expectsOutput =
      terms?.kind === "model" && terms.outputTokens > 0 && !terms.runsInBackground;
    return expectsOutput && !this.#usage.outputTokensSeen;
  }

  observe(usage: ObservedUsage | undefined): void {
    if (usage) this.#observed = mergeObservedUsage(this.#observed, usage);
  }

  /** Counts whatever `scanner` has found in a plain response by the time that the meter is read. */
  follow(scanner: UsageScanner | undefined): void {
    this.#scanner = scanner;
  }

  read(): Omit<UsageRecord, "attempts"> {
    const { terms } = this.#quote;
    if (!terms) return FREE;
    const usage = this.#usage;
    const { tokens, spend, counts, basis } = this.isUsageLost
      ? this.#reserved
      : finalCost(terms, this.stage, usage);
    return { charged: { tokens, spend }, counts, basis, hadBadFigure: usage.hadBadFigure ?? false };
  }

  get #usage(): ObservedUsage {
    return this.#scanner
      ? mergeObservedUsage(this.#observed, this.#scanner.observedUsage())
      : this.#observed;
  }

  get #reserved(): FinalCost {
    const { tokens, spend } = reservedBy(this.#quote);
    // A model without a price reserves an infinite amount.
    return { tokens, spend: spend === Infinity ? undefined : spend, basis: "reserved" };
  }
}
