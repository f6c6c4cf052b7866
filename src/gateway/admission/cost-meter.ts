import { presumedOutput } from "../../core/cost/cut-short.ts";
import { finalCost, type Stage } from "../../core/cost/final-cost.ts";
import { mergeObservedUsage, type ObservedUsage } from "../../core/cost/observed-usage.ts";
import type { UsageRecord } from "../../core/cost/usage-record.ts";
import type { UsageScanner } from "../../core/protocols/protocol.ts";
import type { Quote } from "./quote.ts";
import type { UsageWait } from "./usage-wait.ts";

type Scanner = Pick<UsageScanner, "observedUsage">;

/** The quote of something that uses no tokens and no money. */
export const UNMETERED: Quote = { calls: [], terms: undefined };
const FREE = { charged: {}, basis: undefined, hadBadFigure: false };

/** Gathers what becomes known of one attempt's cost, until it ends. */
export class CostMeter {
  stage: Stage = "unsent";
  /** Set once a model has been called. */
  usageWait: UsageWait | undefined;
  readonly #quote: Quote;
  #observed: ObservedUsage = {};
  #scanner: Scanner | undefined;
  /** How long the call had run when it was cut short. */
  #ranMs: number | undefined;
  #hasTimedOut = false;

  constructor(quote: Quote) {
    this.#quote = quote;
  }

  /** Whether the provider's usage must be read from its answer. */
  get readsUsage(): boolean {
    return this.#quote.terms?.kind === "model";
  }

  /** Whether a model has worked on the call, and its answer did not come in time. */
  get hasTimedOut(): boolean {
    return this.readsUsage && this.#hasTimedOut;
  }

  /** Whether a model was asked for output, and none went by. */
  get isEmpty(): boolean {
    const { terms } = this.#quote;
    const expectsOutput =
      terms?.kind === "model" && terms.outputTokens > 0 && !terms.runsInBackground;
    return expectsOutput && !terms.makesImages && !this.#usage.outputTokensSeen;
  }

  observe(usage: ObservedUsage | undefined): void {
    if (usage) this.#observed = mergeObservedUsage(this.#observed, usage);
  }

  /** Counts whatever `scanner` has found in the answer by the time that the meter is read. */
  follow(scanner: Scanner | undefined): void {
    this.#scanner = scanner;
  }

  /** Notes that the gateway has stopped listening to a call that ran this long. */
  cutShort(ranMs: number): void {
    this.#ranMs ??= ranMs;
  }

  /** Notes that no answer came in time. The model has worked, whatever error is sent in its place. */
  timeOut(ranMs: number): void {
    this.cutShort(ranMs);
    this.#hasTimedOut = true;
  }

  /** What the attempt costs if it ends now. */
  read(): Omit<UsageRecord, "attempts"> {
    return this.#costAt(this.stage);
  }

  /** What the attempt costs if it is never settled: its estimated input and the output so far, or a flat route's `reserve`. */
  soFar(): Omit<UsageRecord, "attempts"> {
    return this.#costAt("working");
  }

  #costAt(stage: Stage): Omit<UsageRecord, "attempts"> {
    const { terms, demand } = this.#quote;
    if (!terms) return FREE;
    let usage = this.#usage;
    if (demand && this.#ranMs !== undefined) {
      const presumed = presumedOutput(demand, this.#ranMs);
      const outputTokensSeen = Math.max(usage.outputTokensSeen ?? 0, presumed);
      usage = { ...usage, outputTokensSeen, isErrorOnly: usage.isErrorOnly && !this.#hasTimedOut };
    }
    // Nobody hears what a background response has used, so it pays for all that it may write.
    const billed =
      demand && terms.kind === "model" && terms.runsInBackground
        ? { ...terms, outputTokens: demand.outputMax * demand.choices }
        : terms;
    const { tokens, spend, counts, basis } = finalCost(billed, stage, usage);
    return { charged: { tokens, spend }, counts, basis, hadBadFigure: usage.hadBadFigure ?? false };
  }

  get #usage(): ObservedUsage {
    return this.#scanner
      ? mergeObservedUsage(this.#observed, this.#scanner.observedUsage())
      : this.#observed;
  }
}
