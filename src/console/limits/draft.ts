import { parseRate, parseSpendRate } from "../../policy/units.ts";
import { shown } from "../../core/cost/money.ts";
import type { LimitDefinition, Meter } from "../api/types.ts";
import { isCount, meterOf } from "./definition.ts";

/** The conditions that the form always has a field for. It adds one for any other that a limit has. */
const CONDITIONS = ["route", "tool", "model"];

/** What the controls of the limit form hold. */
export interface Draft {
  readonly meter: Meter;
  readonly amount: string;
  readonly algorithm: string;
  /** Absent until it is typed in. It follows the amount meanwhile. */
  readonly burst?: string;
  readonly wait: string;
  readonly per: readonly string[];
  readonly when: Readonly<Record<string, string>>;
  readonly isShadow: boolean;
}

export function draftOf(definition: LimitDefinition): Draft {
  const { algorithm = "", wait = "", per = [], when = {}, mode } = definition;
  const meter = meterOf(definition);
  const patterns = [...CONDITIONS, ...Object.keys(when)].map(
    (fact) => [fact, [when[fact] ?? []].flat().join(", ")] as const,
  );
  return {
    meter,
    amount: String(definition[meter] ?? ""),
    algorithm,
    wait,
    per: [per].flat(),
    when: Object.fromEntries(patterns),
    isShadow: mode === "shadow",
  };
}

/** Nothing for text that is not a rate, as while it is being typed. */
function readRate({ meter, amount: text }: Draft): { amount: number; ms: number } | undefined {
  try {
    const { amount, period } = meter === "spend" ? parseSpendRate(text) : parseRate(text);
    return { amount: shown(amount, meter), ms: period.ms };
  } catch {
    return undefined;
  }
}

/** Which of the keys that shape a refill the drafted limit can have. */
export function optionsOf(draft: Draft): Record<"algorithm" | "burst" | "wait", boolean> {
  const refills = !isCount(draft.meter) && readRate(draft)?.ms !== 0;
  return {
    algorithm: refills,
    burst: refills && ["", "token-bucket"].includes(draft.algorithm),
    wait: refills && draft.algorithm === "leaky-bucket",
  };
}

/**
 * The burst that the form shows. A bucket admits its whole burst at once, so under a slower rate
 * the old one would undo the change. It shrinks with the rate, down to the amount, which is the default.
 */
export function burstOf(draft: Draft, initial: LimitDefinition): string {
  const { burst } = initial;
  if (draft.burst !== undefined) return draft.burst;
  if (burst === undefined || draft.meter !== meterOf(initial)) return "";
  const [old, next] = [draftOf(initial), draft].map(readRate);
  if (!old || !next) return String(burst);
  const slowdown = (next.amount * old.ms) / (old.amount * next.ms);
  if (!(slowdown < 1) || burst < next.amount) return String(burst);
  const scaled = Math.floor(burst * slowdown);
  return scaled > next.amount ? String(scaled) : "";
}

function readPatterns(text: string): string[] | undefined {
  const patterns = text.split(",").map((pattern) => pattern.trim());
  return text.trim() ? patterns.filter(Boolean) : undefined;
}

/** The drafted limit. Each key whose control was left alone stays exactly as `initial` has it. */
export function definitionFrom(draft: Draft, initial: LimitDefinition): LimitDefinition {
  const opening = draftOf(initial);
  const { meter, amount, per, isShadow } = draft;
  const options = optionsOf(draft);
  const burst = options.burst ? burstOf(draft, initial) : "";
  const conditions = Object.entries(draft.when)
    .filter(([fact, text]) => text !== opening.when[fact])
    .map(([fact, text]) => [fact, readPatterns(text)] as const);
  const isSamePer = String(per.toSorted()) === String(opening.per.toSorted());
  return {
    [meter]: isCount(meter) ? Number(amount) : amount,
    algorithm: (options.algorithm && draft.algorithm) || undefined,
    burst: burst ? Number(burst) : undefined,
    wait: (options.wait && draft.wait) || undefined,
    per: isSamePer ? initial.per : per.length > 0 ? [...per] : undefined,
    when:
      conditions.length > 0 ? { ...initial.when, ...Object.fromEntries(conditions) } : initial.when,
    mode: isShadow === opening.isShadow ? initial.mode : isShadow ? "shadow" : undefined,
    overflow: meter === opening.meter ? initial.overflow : undefined,
  };
}

export function isUnchanged(draft: Draft, initial: LimitDefinition): boolean {
  const textOf = (it: Draft): string => JSON.stringify(definitionFrom(it, initial));
  return textOf(draft) === textOf(draftOf(initial));
}
