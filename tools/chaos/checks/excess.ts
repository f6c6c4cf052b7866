// Finds where admissions exceeded a limit, knowing only between which moments each was decided.
import { LEAKY_WAIT_MS, type Rate } from "../policy.ts";
import type { Setting, Span } from "../record.ts";

/** A span of traffic is followed for this long. An excess that builds more slowly shows in the balances. */
const HORIZON_MS = 20_000;
/** Both processes read one clock, but each rounds it to the millisecond. */
const CLOCK_ERROR_MS = 2;

/** An amount that was granted at some moment of the span. */
export interface Grant extends Span {
  readonly amount: number;
}

/** A slot that was granted after `askedAtMs`, and was certainly held throughout the span. */
export interface Hold extends Span {
  readonly askedAtMs: number;
}

export interface Load extends Span {
  readonly used: number;
  readonly allowed: number;
}

/** The highest amount that may have been in force during the span. `settings` are in order. */
export function ceilingDuring(settings: readonly Setting[], { startMs, endMs }: Span): number {
  const settled = settings.findLastIndex((setting) => setting.endMs < startMs);
  let ceiling = 0;
  for (let at = Math.max(0, settled); at < settings.length; at++) {
    const setting = settings[at] as Setting;
    if (setting.startMs > endMs) break;
    ceiling = Math.max(ceiling, setting.amount);
  }
  return ceiling;
}

/** The most that a rate may grant within the span. */
export function allowanceOf({ algorithm, amount, periodMs }: Rate, span: Span): number {
  const [startMs, endMs] = [span.startMs - CLOCK_ERROR_MS, span.endMs + CLOCK_ERROR_MS];
  const periods = (endMs - startMs) / periodMs;
  switch (algorithm) {
    case "token-bucket":
      return amount * (1 + periods);
    case "leaky-bucket":
      return 1 + amount * (LEAKY_WAIT_MS / periodMs + periods);
    case "sliding-window":
      return amount * Math.ceil(periods);
    case "fixed-window":
      return amount * (1 + Math.floor(endMs / periodMs) - Math.floor(startMs / periodMs));
  }
}

/** For each grant, the fullest of the spans that begin with it. */
export function rateLoads(
  grants: readonly Grant[],
  rate: Rate,
  scales: readonly Setting[],
): Load[] {
  const byEnd = grants.toSorted((a, b) => a.endMs - b.endMs);
  return byEnd.map(({ startMs }, index) => {
    let first = index;
    while ((byEnd[first - 1]?.endMs ?? -Infinity) >= startMs) first--;
    let fullest: Load = { startMs, endMs: startMs, used: 0, allowed: 1 };
    let used = 0;
    for (let at = first; at < byEnd.length; at++) {
      const grant = byEnd[at] as Grant;
      if (grant.endMs > startMs + HORIZON_MS) break;
      if (grant.startMs < startMs) continue;
      used += grant.amount;
      const span = { startMs, endMs: grant.endMs };
      const allowed = allowanceOf(
        { ...rate, amount: rate.amount * ceilingDuring(scales, span) },
        span,
      );
      if (used / allowed > fullest.used / fullest.allowed) fullest = { ...span, used, allowed };
    }
    return fullest;
  });
}

/** For each grant, all that had been granted by then, against a balance that only rises. */
export function balanceLoads(grants: readonly Grant[], settings: readonly Setting[]): Load[] {
  let used = 0;
  return grants
    .toSorted((a, b) => a.endMs - b.endMs)
    .map(({ amount, endMs }) => {
      const span = { startMs: 0, endMs };
      return { ...span, used: (used += amount), allowed: ceilingDuring(settings, span) };
    });
}

/** For each hold, the slots in use as it began. */
export function slotLoads(holds: readonly Hold[], slotsDuring: (span: Span) => number): Load[] {
  let open: Hold[] = [];
  return holds
    .filter(({ startMs, endMs }) => startMs < endMs)
    .toSorted((a, b) => a.startMs - b.startMs)
    .map((hold) => {
      open = [...open.filter(({ endMs }) => endMs > hold.startMs), hold];
      const span = { startMs: hold.askedAtMs, endMs: hold.startMs };
      return { ...span, used: open.length, allowed: slotsDuring(span) };
    });
}
