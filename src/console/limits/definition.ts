import { decimalText } from "../../lib/util/decimal.ts";
import { METERS, type Limit, type LimitDefinition, type Meter } from "../api/types.ts";
import type { Fields } from "../ui/form.tsx";

/** The conditions that the form has a field for. An edit keeps any others. */
export const CONDITIONS = ["route", "tool", "model"] as const;

const DAY_MS = 86_400_000;
const PERIOD_UNITS = [
  ["month", 30 * DAY_MS],
  ["day", DAY_MS],
  ["h", 3_600_000],
  ["min", 60_000],
  ["s", 1000],
] as const;

export function isCount(meter: Meter): boolean {
  return meter === "concurrent" || meter === "streams" || meter === "jobs";
}

export function meterOf(definition: LimitDefinition): Meter {
  return METERS.find((meter) => definition[meter] !== undefined) ?? "requests";
}

/** A rate's period, as the policy spells it. */
export function periodOf({ period_ms: ms }: Limit): string {
  if (!ms) return "total";
  const [unit, unitMs] = PERIOD_UNITS.find(([, size]) => ms % size === 0) ?? ["ms", 1];
  return ms === unitMs ? unit : `${ms / unitMs}${unit}`;
}

/**
 * What the form starts from. The API spells out no plan's limit, so that one is put together. An
 * override leaves the top-ups out, as they are added to it.
 */
export function definitionOf(limit: Limit, isOverride: boolean): LimitDefinition {
  const { meter, algorithm, burst, per, when, mode, top_up: topUp = 0 } = limit;
  const amount = decimalText(limit.limit - (isOverride ? topUp : 0));
  return (
    limit.definition ?? {
      [meter]: isCount(meter) ? limit.limit : `${amount}/${periodOf(limit)}`,
      algorithm: algorithm === "balance" ? undefined : algorithm,
      burst: burst === limit.limit ? undefined : burst,
      per,
      when,
      mode,
      overflow: isOverride ? limit.overflow : undefined,
    }
  );
}

function readPatterns(text: string): string[] | undefined {
  const patterns = text.split(",").map((pattern) => pattern.trim());
  return text ? patterns.filter(Boolean) : undefined;
}

/** The form's limit. The gateway judges it, and says what is wrong. */
export function readDefinition(fields: Fields, before: LimitDefinition): LimitDefinition {
  const meter = fields.text("meter") as Meter;
  const amount = fields.text("amount");
  const algorithm = fields.text("algorithm") || undefined;
  const burst = fields.text("burst");
  const per = fields.all("per");
  const conditions = CONDITIONS.map((fact) => [fact, readPatterns(fields.text(fact))] as const);
  return {
    [meter]: isCount(meter) ? Number(amount) : amount,
    algorithm,
    burst: burst ? Number(burst) : undefined,
    wait: algorithm === "leaky-bucket" ? before.wait : undefined,
    per: per.length > 0 ? per : undefined,
    when: { ...before.when, ...Object.fromEntries(conditions) },
    mode: fields.text("mode") || undefined,
    overflow: meter === meterOf(before) ? before.overflow : undefined,
  };
}
