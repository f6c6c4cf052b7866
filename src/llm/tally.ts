import { isTokenCount, type Evidence } from "../budget/evidence.ts";
import type { Tokens } from "../budget/money.ts";
import { isRecord, valueAt } from "../http/json.ts";

/** How one provider reports usage. */
export interface UsageGrammar {
  /** The member of a plain response that holds it. */
  readonly key: string;
  /** `figure` gives the latest good value at a JSON pointer into that member. */
  read(figure: (pointer: string) => number | undefined, usage: unknown): Partial<Tokens>;
}

export function sumKnown(...figures: (number | undefined)[]): number | undefined {
  const known = figures.filter((figure) => figure !== undefined);
  return known.length > 0 ? known.reduce((a, b) => a + b) : undefined;
}

/** For providers whose input figure includes the cached tokens, and whose total may hide reasoning. */
export function fromInclusive(figures: {
  input?: number;
  cached?: number;
  cacheWrite?: number;
  output?: number;
  total?: number;
}): Partial<Tokens> {
  const { total, output } = figures;
  const input =
    figures.input ?? (total === undefined ? undefined : Math.max(0, total - (output ?? 0)));
  if (input === undefined) return { output };
  const cached = Math.min(figures.cached ?? 0, input);
  const cacheWrite = Math.min(figures.cacheWrite ?? 0, input - cached);
  return {
    input: input - cached - cacheWrite,
    cached,
    cacheWrite,
    output: total === undefined ? output : Math.max(output ?? 0, total - input),
  };
}

/** Follows the usage of one response. Figures are running totals, so each replaces the last. */
export class UsageTally {
  outputTokensSeen = 0;
  isFinal = false;
  readonly #grammar: UsageGrammar;
  readonly #figures = new Map<string, number>();
  #usage: Partial<Tokens> | undefined;
  #hadBadFigure = false;

  constructor(grammar: UsageGrammar) {
    this.#grammar = grammar;
  }

  note(usage: unknown): void {
    if (usage === undefined || usage === null) return;
    if (!isRecord(usage)) this.#hadBadFigure = true;
    this.#usage = this.#grammar.read((pointer) => {
      const value = valueAt(usage, pointer) ?? undefined;
      if (isTokenCount(value)) this.#figures.set(pointer, value);
      else if (value !== undefined) this.#hadBadFigure = true;
      return this.#figures.get(pointer);
    }, usage);
  }

  evidence(): Evidence {
    return {
      usage: this.#usage,
      isUsageFinal: this.isFinal,
      outputTokensSeen: Math.ceil(this.outputTokensSeen),
      hadBadFigure: this.#hadBadFigure,
    };
  }
}
