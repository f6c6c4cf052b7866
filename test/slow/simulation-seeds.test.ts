import { describe, expect, test } from "vitest";
import { openScheduler } from "../../simulation/gates.ts";
import { meetsTarget } from "../../simulation/scenario.ts";
import { SCENARIOS } from "../../simulation/scenarios/index.ts";

describe.each(SCENARIOS)("$title", (scenario) => {
  test.each([2, 3])("the scheduler meets every target with seed %i too", (seed) => {
    const { figures } = scenario.run(openScheduler, seed);
    expect(figures.filter((figure) => !meetsTarget(figure))).toEqual([]);
  });
});
