import type { JsonRecord } from "../../../lib/util/json.ts";
import { NO_TOKENS, totalTokens, type Tokens } from "../../cost/money.ts";
import type { ObservedUsage } from "../../cost/observed-usage.ts";
import { mergeCounts, readCounts, toTokens, type TokenCounts } from "./counts.ts";
import { DetailTracker } from "./detail-tracker.ts";
import { findReports } from "./usage-reports.ts";

type Usage = Partial<Tokens>;

function add(a: Usage, b: Usage): Tokens {
  const sum = (kind: keyof Tokens): number => (a[kind] ?? 0) + (b[kind] ?? 0);
  return {
    input: sum("input"),
    cached: sum("cached"),
    cacheWrite: sum("cacheWrite"),
    output: sum("output"),
  };
}

const inputOf = (usage: Usage): number => totalTokens(add({ ...usage, output: 0 }, {}));

/** `other` supplies the input or the output where `usage` has none. */
function fillIn(usage: Usage, other: Usage): Usage {
  const keepsInput = inputOf(usage) > 0 || other.input === undefined;
  return {
    ...(keepsInput ? usage : other),
    output: usage.output || (other.output ?? usage.output),
  };
}

/** Follows the usage of one response, through its body or through each of its events. */
export class UsageTracker {
  /** Whether the provider has said that the call failed. */
  hasError = false;
  /** Whether the provider has begun a part of the answer, though none of it may show. */
  hasBegun = false;
  readonly #isCacheApart: boolean;
  #answer: TokenCounts = {};
  #metrics: TokenCounts = {};
  readonly #choices = new Map<number, TokenCounts>();
  #extras = NO_TOKENS;
  #usage: Usage | undefined;
  #hadBadFigure = false;
  readonly #details = new DetailTracker(() => (this.#hadBadFigure = true));
  /** The longest prompt among the extras. */
  #extraPromptTokens = 0;
  /** An estimate of all the output that went by. */
  #seenTokens = 0;
  /** The output seen by the last report, and at the last one that raised the output. */
  #seenAtReport = 0;
  #seenAtRise = 0;

  constructor(isCacheApart: boolean) {
    this.#isCacheApart = isCacheApart;
  }

  /** Counts output that went by. Call it before the `note` of the same event. */
  seeOutput(tokens: number): void {
    this.#seenTokens += tokens;
  }

  note(json: JsonRecord): void {
    const reports = findReports(json);
    const { answer, choices, metrics, extras, tools, hasError } = reports;
    this.#details.note(json, reports);
    this.hasError ||= hasError;
    let hasFigures = false;
    const merge = (earlier: TokenCounts, report: unknown): TokenCounts => {
      const counts = readCounts(report, () => (this.#hadBadFigure = true));
      hasFigures ||= Object.keys(counts).length > 0;
      return mergeCounts(earlier, counts);
    };
    this.#answer = answer.reduce<TokenCounts>(merge, this.#answer);
    this.#metrics = metrics.reduce<TokenCounts>(merge, this.#metrics);
    for (const [slot, report] of choices)
      this.#choices.set(slot, merge(this.#choices.get(slot) ?? {}, report));
    if (hasFigures) this.#review();

    // Each list of them repeats those before it.
    const each = extras.map((it) => add(this.#toTokens(merge({}, it)), {}));
    const extra = each.reduce(add, NO_TOKENS);
    if (totalTokens(extra) <= totalTokens(this.#extras)) return;
    this.#extras = extra;
    this.#extraPromptTokens = each.reduce((most, it) => Math.max(most, inputOf(it)), 0);
    const imageTokens = each[extras.indexOf(tools?.image_gen)];
    if (imageTokens) this.#details.noteImageTool(imageTokens, tools?.image_gen);
  }

  /** Whether a report has counted anything. */
  get hasTokens(): boolean {
    return totalTokens(add(this.#usage ?? {}, this.#extras)) > 0;
  }

  /** The usage so far. `isComplete` says that the provider has nothing more to send. */
  observed(isComplete: boolean): ObservedUsage {
    const seen = this.#seenTokens;
    const output = this.#usage?.output ?? 0;
    const usage =
      totalTokens(this.#extras) > 0 ? add(this.#usage ?? {}, this.#extras) : this.#usage;
    // Text may trail the last report. Far more of it shows that the report was an opening one.
    const isCovered = this.#seenAtReport === seen || 2 * output >= seen;
    const isUnused = seen === 0 && !this.hasBegun && !this.hasTokens;
    const promptTokens = Math.max(inputOf(this.#usage ?? {}), this.#extraPromptTokens);
    return {
      usage,
      details: { ...this.#details.read(), ...(this.#extraPromptTokens > 0 && { promptTokens }) },
      isUsageFinal: isComplete && usage !== undefined && isCovered,
      outputTokensSeen: Math.ceil(this.#seenAtRise > 0 ? output + seen - this.#seenAtRise : seen),
      isErrorOnly: this.hasError && isUnused,
      hadBadFigure: this.#hadBadFigure,
    };
  }

  #toTokens(counts: TokenCounts): Usage {
    return toTokens(counts, this.#isCacheApart);
  }

  #review(): void {
    const choices = [...this.#choices.values()].map((counts) => this.#toTokens(counts));
    const outputs = choices.flatMap(({ output }) => output ?? []);
    const ofChoices = {
      ...choices.reduce(fillIn, {}),
      output: outputs.length > 0 ? outputs.reduce((a, b) => a + b) : undefined,
    };
    const sources = [this.#toTokens(this.#answer), ofChoices, this.#toTokens(this.#metrics)];
    const usage = sources.reduce(fillIn);
    if ((usage.output ?? 0) > (this.#usage?.output ?? 0)) this.#seenAtRise = this.#seenTokens;
    this.#seenAtReport = this.#seenTokens;
    this.#usage = usage;
  }
}
