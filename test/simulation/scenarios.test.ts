import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { drawChart } from "../../simulation/chart.ts";
import { openFifo, openScheduler } from "../../simulation/gates.ts";
import { meetsTarget } from "../../simulation/scenario.ts";
import { SCENARIOS } from "../../simulation/scenarios/index.ts";
import { drawTable } from "../../simulation/table.ts";

const missed = ({ figures }) => figures.filter((figure) => !meetsTarget(figure));

describe.each(SCENARIOS.map((scenario) => [scenario.title, scenario]))("%s", (_title, scenario) => {
  test.each([1, 2, 3])("the scheduler meets every target with seed %i", (seed) => {
    expect(missed(scenario.run(openScheduler, seed))).toEqual([]);
  });

  test("a plain queue misses a target", () => {
    expect(missed(scenario.run(openFifo, 1))).not.toEqual([]);
  });

  test("the manual has the table and the chart that `npm run simulate` makes", () => {
    const results = [scenario.run(openScheduler, 1), scenario.run(openFifo, 1)];
    expect(readFileSync("docs/internals/scheduler.md", "utf8")).toContain(drawTable(...results));
    expect(readFileSync(`docs/internals/charts/${scenario.name}.svg`, "utf8")).toBe(
      drawChart(scenario, ...results),
    );
  });
});
