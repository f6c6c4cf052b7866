import { markdownTable } from "../../bench/table.ts";
import type { Algorithm } from "../../chaos/policy.ts";
import { ALL_FAULTS } from "./fleet.ts";
import type { Deploy } from "./shipped.ts";
import { runTrial, type Trial, type Verdict } from "./trial.ts";

const FLEET_SIZES = [1, 10, 100];
const DURATION_MS = 30_000;

/** One row of the table: a limit, a demand and their targets. No row allows an overshoot or a short wait. */
export interface Case {
  readonly title: string;
  readonly usedShareMin?: number;
  readonly callsPerSecondMax?: number;
  trialOn(isolates: number): Trial;
}

/** A hundred isolates need more traffic for each to be worth a lease. */
const amountOn = (isolates: number): number => (isolates < 100 ? 1000 : 5000);

function trialOf(limit: Trial["limit"], isolates: number, demand: number | "waves"): Trial {
  const isInWaves = demand === "waves";
  const perSecond = amountOn(isolates) * (isInWaves ? 1 : demand);
  return { limit, isolates, perSecond, isInWaves, durationMs: DURATION_MS, faults: ALL_FAULTS };
}

/** `demand` is a multiple of the limit. The targets for the allowance are for steady traffic. */
export function rateCase(algorithm: Algorithm, demand: number | "waves"): Case {
  const usedShareMin = algorithm === "sliding-window" ? 0.9 : 0.97;
  return {
    title: `\`${algorithm}\`, ${demand === "waves" ? "in waves" : `at ${100 * demand}%`}`,
    usedShareMin: demand === "waves" ? undefined : usedShareMin,
    trialOn: (isolates) =>
      trialOf({ algorithm, amount: amountOn(isolates), periodMs: 1000 }, isolates, demand),
  };
}

export const SLOT_CASE: Case = {
  title: "Slots, in waves",
  trialOn: (isolates) => trialOf({ slots: amountOn(isolates) / 10 }, isolates, "waves"),
};

/** A slot is also taken while its calls travel, so even the object alone falls short of a perfect limiter. */
const UNLEASED_SLOT_CASE: Case = {
  title: "Slots, in waves, without leases",
  trialOn: (isolates) => ({ ...SLOT_CASE.trialOn(isolates), isLeasing: false }),
};

export function hugeCase(amount: number): Case {
  const limit = { algorithm: "token-bucket", amount, periodMs: 1000 } as const;
  return {
    title: `50,000 a second against ${amount.toLocaleString("en-US")}`,
    usedShareMin: 0.97,
    callsPerSecondMax: 1000,
    trialOn: (isolates) => ({
      ...trialOf(limit, isolates, 1),
      perSecond: 50_000,
      durationMs: 20_000,
    }),
  };
}

export const CASES: readonly Case[] = [
  ...(["token-bucket", "sliding-window", "fixed-window"] as const).flatMap((algorithm) =>
    ([0.9, 2, "waves"] as const).map((demand) => rateCase(algorithm, demand)),
  ),
  SLOT_CASE,
  UNLEASED_SLOT_CASE,
  hugeCase(100_000),
  hugeCase(25_000),
];

/** The targets that a verdict has missed. */
export function missesOf(
  { usedShareMin = 0, callsPerSecondMax = Infinity }: Case,
  verdict: Verdict,
): string[] {
  const { overshoot, usedShare, callsPerSecond, shortWaits } = verdict;
  return [
    overshoot > 0 && `passed the limit by ${overshoot}`,
    !(usedShare >= usedShareMin) && `used ${(100 * usedShare).toFixed(1)}% of the allowance`,
    callsPerSecond >= callsPerSecondMax && `made ${Math.round(callsPerSecond)} calls a second`,
    shortWaits > 0 && `refused ${shortWaits} callers who had waited as told`,
  ].filter((miss) => miss !== false);
}

/** Runs every case on every size of fleet. Returns the table, and what was missed. */
export async function simulateLeases(
  deploy: Deploy,
  seed: number,
): Promise<{ table: string; misses: string[] }> {
  const rows: string[][] = [];
  const misses: string[] = [];
  for (const row of CASES) {
    const verdicts: Verdict[] = [];
    for (const isolates of FLEET_SIZES) {
      const verdict = await runTrial(deploy, row.trialOn(isolates), seed);
      verdicts.push(verdict);
      misses.push(...missesOf(row, verdict).map((miss) => `${row.title}, on ${isolates}: ${miss}`));
    }
    const cell = (valueOf: (verdict: Verdict) => number, decimals = 0): string =>
      verdicts.map((verdict) => valueOf(verdict).toFixed(decimals)).join(" / ");
    rows.push([
      row.title,
      cell(({ overshoot }) => overshoot),
      cell(({ usedShare }) => 100 * usedShare, 1),
      cell(({ callsPerSecond }) => callsPerSecond),
      cell(({ callsInMedianSecond }) => callsInMedianSecond),
    ]);
  }
  const header = [
    "Limit and demand",
    "Overshoot",
    "Allowance used, %",
    "Object calls a second",
    "In the median second",
  ];
  return { table: markdownTable(header, rows), misses };
}
