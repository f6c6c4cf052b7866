import type { Scenario } from "../scenario.ts";
import { jainIndex } from "../statistics.ts";
import { simulate } from "../world.ts";

const DURATION_MS = 120_000;
const TENANTS = 50;

export const fairness: Scenario = {
  name: "fairness",
  title: "50 tenants of equal weight, all saturated",
  axes: { x: "tenant, from sending 1 a second to 5", y: "requests served" },
  run(openGate, seed) {
    const servedAt = (perSecondOf: (index: number) => number): number[] => {
      const flows = Array.from({ length: TENANTS }, (_, index) => ({
        tenant: `tenant-${index}`,
        perSecond: perSecondOf(index),
      }));
      const { calls } = simulate({ durationMs: DURATION_MS, flows }, openGate, seed);
      return flows.map((flow) => calls.filter(({ request }) => request.flow === flow).length);
    };
    const even = servedAt(() => 2);
    const uneven = servedAt((index) => 1 + (4 * index) / (TENANTS - 1));
    const target = { decimals: 4, min: 0.99 };
    return {
      figures: [
        { name: "Jain's index, each sending 2 a second", value: jainIndex(even), ...target },
        { name: "Jain's index, sending 1 to 5 a second", value: jainIndex(uneven), ...target },
      ],
      curve: uneven.map((served, index) => [index + 1, served]),
    };
  },
};
