import { decimalText } from "../../lib/util/decimal.ts";
import { METERS, type Limit, type LimitDefinition, type Meter } from "../api/types.ts";

export function isCount(meter: Meter): boolean {
  return meter === "concurrent" || meter === "streams" || meter === "jobs";
}

export function meterOf(definition: LimitDefinition): Meter {
  return METERS.find((meter) => definition[meter] !== undefined) ?? "requests";
}

/** The limit as it is written, which an edit or an override starts from. */
export function writtenOf({
  definition,
  plan_definition,
}: Pick<Limit, "definition" | "plan_definition">): LimitDefinition {
  return definition ?? plan_definition ?? {};
}

/** An own limit that starts as large as `limit`. It can have no overflow, and gets no top-ups. */
export function ownCopyOf(limit: Limit): LimitDefinition {
  const { overflow: _, ...written } = writtenOf(limit);
  const { meter, top_up: topUp } = limit;
  return topUp ? { ...written, [meter]: `${decimalText(limit.limit)}/total` } : written;
}

/** A rate's period, as it is written: `30day` and `month` have the same `period_ms`. */
export function periodOf(limit: Limit): string {
  const [, period = ""] = String(writtenOf(limit)[limit.meter]).split("/");
  return period.trim();
}
