import { PROVIDER_SLOTS } from "../provider.ts";
import type { Scenario } from "../scenario.ts";
import { between, overTime } from "../statistics.ts";
import { SECOND_MS, simulate, type Call } from "../world.ts";

const DIES_AT_MS = 30_000;
const RETURNS_AT_MS = 90_000;
const DURATION_MS = 180_000;
const COOLDOWN_MS = 10_000;
/** By then the first calls have timed out, which is what opens a breaker. */
const NOTICED_AT_MS = DIES_AT_MS + 5000;
const WAVE_MS = 10_000;
const world = {
  durationMs: DURATION_MS,
  flows: Array.from({ length: 5 }, (_, index) => ({ tenant: `tenant-${index}`, perSecond: 2 })),
  breaker: { failures: 5, cooldownMs: COOLDOWN_MS },
  retries: 2,
  providerSlotsAt: (atMs: number) =>
    atMs >= DIES_AT_MS && atMs < RETURNS_AT_MS ? 0 : PROVIDER_SLOTS,
};

function retryPercent(calls: readonly Call[]): number {
  const retries = calls.filter(({ isRetry }) => isRetry).length;
  return (100 * retries) / (calls.length - retries);
}

export const outage: Scenario = {
  name: "outage",
  title: "The provider is dead from 30 s to 90 s",
  axes: { x: "seconds", y: "calls to the provider a second" },
  run(openGate, seed) {
    const { calls, requests } = simulate(world, openGate, seed);
    const unbroken = simulate({ ...world, breaker: undefined, resets: true }, openGate, seed);
    const servedAtMs =
      calls.find(({ atMs, kind }) => atMs >= RETURNS_AT_MS && kind === "served")?.atMs ?? Infinity;
    const wave = [servedAtMs, servedAtMs + WAVE_MS] as const;
    return {
      figures: [
        {
          name: "Retries, % of first attempts",
          value: retryPercent(calls),
          decimals: 1,
          max: 10,
        },
        {
          name: "The same with resets and no breaker",
          value: retryPercent(unbroken.calls),
          decimals: 1,
          max: 10,
        },
        {
          name: "Calls in the outage's last 55 s",
          value: between(calls, NOTICED_AT_MS, RETURNS_AT_MS).length,
          decimals: 0,
          max: Math.ceil((RETURNS_AT_MS - NOTICED_AT_MS) / COOLDOWN_MS),
        },
        {
          name: "First call served after the return, s",
          value: (servedAtMs - RETURNS_AT_MS) / SECOND_MS,
          decimals: 1,
        },
        {
          name: "Calls per new request in the next 10 s",
          value: between(calls, ...wave).length / between(requests, ...wave).length,
          decimals: 2,
          max: 1.05,
        },
      ],
      curve: overTime(calls, { durationMs: DURATION_MS, stepMs: 4000 }),
    };
  },
};
