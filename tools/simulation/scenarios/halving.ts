import { PROVIDER_SLOTS } from "../provider.ts";
import type { Scenario } from "../scenario.ts";
import { between, overTime, percent } from "../statistics.ts";
import { simulate, type Call } from "../world.ts";

const HALVES_AT_MS = 60_000;
const RETURNS_AT_MS = 180_000;
const DURATION_MS = 300_000;
const WINDOW_MS = 10_000;
const world = {
  durationMs: DURATION_MS,
  flows: [{ tenant: "all", perSecond: 30 }],
  providerSlotsAt: (atMs: number) =>
    atMs >= HALVES_AT_MS && atMs < RETURNS_AT_MS ? PROVIDER_SLOTS / 2 : PROVIDER_SLOTS,
};

const throttledPercent = (calls: Call[]): number =>
  percent(calls, ({ kind }) => kind === "throttled");

/** The share of the provider's slot time that went to work. */
function usePercent(calls: Call[], slots: number, fromMs: number, untilMs: number): number {
  let workedMs = 0;
  for (const { kind, atMs, answeredAtMs = untilMs } of calls) {
    if (kind === "throttled") continue;
    workedMs += Math.max(0, Math.min(answeredAtMs, untilMs) - Math.max(atMs, fromMs));
  }
  return (100 * workedMs) / (slots * (untilMs - fromMs));
}

export const halving: Scenario = {
  name: "halving",
  title: "The provider's capacity halves at 60 s, and returns at 180 s",
  axes: { x: "seconds", y: "calls answered 429, %" },
  run(openGate, seed) {
    const { calls } = simulate(world, openGate, seed);
    const settledAtMs = HALVES_AT_MS + 30_000;
    const recoveredAtMs = RETURNS_AT_MS + 60_000;
    return {
      figures: [
        {
          name: "429s from 20 to 30 s after it halves, %",
          value: throttledPercent(between(calls, settledAtMs - WINDOW_MS, settledAtMs)),
          decimals: 1,
          max: 5,
        },
        {
          name: "429s from then until it returns, %",
          value: throttledPercent(between(calls, settledAtMs, RETURNS_AT_MS)),
          decimals: 1,
          max: 5,
        },
        {
          name: "Use of the halved capacity, %",
          value: usePercent(calls, PROVIDER_SLOTS / 2, settledAtMs, RETURNS_AT_MS),
          decimals: 1,
        },
        {
          name: "Use from 50 to 60 s after it returns, %",
          value: usePercent(calls, PROVIDER_SLOTS, recoveredAtMs - WINDOW_MS, recoveredAtMs),
          decimals: 1,
          min: 90,
        },
      ],
      curve: overTime(calls, { durationMs: DURATION_MS, stepMs: 5000 }, throttledPercent),
    };
  },
};
