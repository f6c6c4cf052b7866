import { markdownTable } from "../../bench/table.ts";
import type { Algorithm } from "../../chaos/policy.ts";
import { ALL_FAULTS } from "./fleet.ts";
import type { Deploy } from "./shipped.ts";
import { runTrial, type Trial, type Verdict } from "./trial.ts";

export const FLEET_SIZES = [1, 10, 100] as const;

/** One row of the table: a limit, a demand and their targets. No row allows an overshoot or a short wait. */
export interface Case {
  readonly title: string;
  readonly trial: Omit<Trial, "isolates" | "faults">;
  readonly usedShareMin: number;
  readonly callsPerSecondMax?: number;
}

const AMOUNT = 5000;
const DEMANDS = {
  "at 90%": { perSecond: 0.9 * AMOUNT, isInWaves: false },
  "at 200%": { perSecond: 2 * AMOUNT, isInWaves: false },
  "in waves": { perSecond: AMOUNT, isInWaves: true },
};
const DURATION_MS = 20_000;

function rateCase(algorithm: Algorithm, demand: keyof typeof DEMANDS): Case {
  const limit = { algorithm, amount: AMOUNT, periodMs: 1000 };
  return {
    title: `\`${algorithm}\`, ${demand}`,
    trial: { limit, ...DEMANDS[demand], durationMs: DURATION_MS },
    usedShareMin: algorithm === "sliding-window" ? 0.9 : 0.97,
  };
}

function hugeCase(amount: number): Case {
  const limit = { algorithm: "token-bucket", amount, periodMs: 1000 } as const;
  return {
    title: `50,000 a second against ${amount.toLocaleString("en-US")}`,
    trial: { limit, perSecond: 50_000, isInWaves: false, durationMs: DURATION_MS / 2 },
    usedShareMin: 0.97,
    callsPerSecondMax: 1000,
  };
}

export const CASES: readonly Case[] = [
  ...(["token-bucket", "sliding-window", "fixed-window"] as const).flatMap((algorithm) =>
    (["at 90%", "at 200%", "in waves"] as const).map((demand) => rateCase(algorithm, demand)),
  ),
  {
    title: "500 slots, in waves",
    trial: { limit: { slots: 500 }, ...DEMANDS["in waves"], durationMs: DURATION_MS },
    usedShareMin: 0,
  },
  hugeCase(100_000),
  hugeCase(25_000),
];

/** The targets that a verdict has missed. */
export function missesOf(
  { usedShareMin, callsPerSecondMax = Infinity }: Case,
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
      const verdict = await runTrial(deploy, { ...row.trial, isolates, faults: ALL_FAULTS }, seed);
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
    ]);
  }
  const header = ["Limit and demand", "Overshoot", "Allowance used, %", "Object calls a second"];
  return { table: markdownTable(header, rows), misses };
}
