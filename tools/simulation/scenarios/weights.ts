import type { Scenario } from "../scenario.ts";
import { overTime } from "../statistics.ts";
import { simulate, STANDARD_CLASS, type Call } from "../world.ts";

const DURATION_MS = 120_000;
const classes = [
  { ...STANDARD_CLASS, name: "interactive", weight: 5 },
  { ...STANDARD_CLASS, name: "background", weight: 1 },
];
const flows = classes.map(({ name }) => ({ tenant: name, className: name, perSecond: 40 }));

function ratioOf(calls: readonly Call[]): number {
  const background = calls.filter(({ request }) => request.flow.className === "background").length;
  return (calls.length - background) / background;
}

export const weights: Scenario = {
  name: "weights",
  title: "Interactive and background both saturated, weights 5 and 1",
  axes: { x: "seconds", y: "interactive served per background" },
  run(openGate, seed) {
    const { calls } = simulate({ durationMs: DURATION_MS, classes, flows }, openGate, seed);
    const name = "Interactive served per background";
    return {
      figures: [{ name, value: ratioOf(calls), decimals: 2, min: 4.75, max: 5.25 }],
      curve: overTime(calls, { durationMs: DURATION_MS, stepMs: 10_000 }, ratioOf),
    };
  },
};
