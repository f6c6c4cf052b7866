import { mergeEvidence, type Cost, type Evidence } from "../budget/evidence.ts";
import { fromNanos } from "../budget/money.ts";
import type { Quote } from "../budget/quote.ts";
import { reckon, type Stage } from "../budget/reckon.ts";
import type { Exchange } from "./exchange.ts";

/** Gathers what becomes known of one request's cost, until the request ends. */
export class Bill {
  stage: Stage = "unsent";
  /** The relay died with what it had seen, so the reservation stands. */
  isEvidenceLost = false;
  readonly #terms: Quote["terms"];
  #evidence: Evidence = {};

  constructor({ terms }: Quote) {
    this.#terms = terms;
  }

  /** Whether the provider's usage must be read from a plain response. */
  get readsUsage(): boolean {
    return this.#terms?.kind === "model";
  }

  observe(evidence: Evidence | undefined): void {
    if (evidence) this.#evidence = mergeEvidence(this.#evidence, evidence);
  }

  /** What to settle at. It is noted in the request's log line. */
  close(exchange: Exchange): Cost {
    if (!this.#terms) return {};
    if (this.isEvidenceLost) {
      exchange.note({ usage: "reserved" });
      return {};
    }
    const { tokens, spend, basis } = reckon(this.#terms, this.stage, this.#evidence);
    exchange.note({
      tokens,
      spend: spend === undefined ? undefined : fromNanos(spend),
      usage: basis,
      usage_ignored: this.#evidence.hadBadFigure || undefined,
    });
    return { tokens, spend };
  }
}
