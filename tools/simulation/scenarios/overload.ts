import { PROVIDER_SLOTS } from "../provider.ts";
import type { Scenario } from "../scenario.ts";
import { between, percentile } from "../statistics.ts";
import { isUseful, SECOND_MS, simulate, STANDARD_CLASS } from "../world.ts";

const OVERLOAD_MS = 600_000;
const DURATION_MS = 720_000;
/** Things are normal again once every request is sent within this. */
const NORMAL_WAIT_MS = 1000;
const flows = [
  { tenant: "all", perSecond: 50, untilMs: OVERLOAD_MS },
  { tenant: "all", perSecond: 10, fromMs: OVERLOAD_MS },
];

export const overload: Scenario = {
  name: "overload",
  title: "50 a second for ten minutes into a provider that serves 20",
  axes: { x: "seconds", y: "requests waiting" },
  run(openGate, seed) {
    const history = simulate({ durationMs: DURATION_MS, flows }, openGate, seed);
    const { requests, calls, waiting, waitingMax } = history;
    const useful = between(calls, 0, OVERLOAD_MS).filter(({ request }) => isUseful(request));
    const usefulPercent = (100 * useful.length * SECOND_MS) / (PROVIDER_SLOTS * OVERLOAD_MS);
    const waitsMs = requests.map(({ waitedMs = 0 }) => waitedMs);

    const afterwards = between(requests, OVERLOAD_MS, DURATION_MS - NORMAL_WAIT_MS);
    const lastHeld = afterwards.findLast(({ waitedMs = Infinity }) => waitedMs > NORMAL_WAIT_MS);
    const normalAtMs = lastHeld === afterwards.at(-1) ? Infinity : (lastHeld?.atMs ?? OVERLOAD_MS);
    return {
      figures: [
        { name: "Useful work, % of capacity", value: usefulPercent, decimals: 1, min: 95 },
        {
          name: "Longest wait, s",
          value: percentile(waitsMs, 100) / SECOND_MS,
          decimals: 2,
          max: STANDARD_CLASS.waitMsMax / SECOND_MS,
        },
        { name: "Longest queue", value: waitingMax, decimals: 0, max: STANDARD_CLASS.queueMax },
        {
          name: "Normal after the end, s",
          value: (normalAtMs - OVERLOAD_MS) / SECOND_MS,
          decimals: 1,
          max: 30,
        },
      ],
      curve: [...waiting.entries()].filter(([second]) => second % 5 === 0),
    };
  },
};
