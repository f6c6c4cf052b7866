import { describe, expect, test } from "vitest";
import { openScheduler } from "../../tools/simulation/gates.ts";
import { meetsTarget } from "../../tools/simulation/scenario.ts";
import { SCENARIOS } from "../../tools/simulation/scenarios/index.ts";

describe.each(SCENARIOS)("$title", (scenario) => {
  test.each([2, 3])("the scheduler meets every target with seed %i too", (seed) => {
    const { figures } = scenario.run(openScheduler, seed);
    expect(figures.filter((figure) => !meetsTarget(figure))).toEqual([]);
  });
});
