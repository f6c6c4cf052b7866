import { readFileSync } from "node:fs";
import { beforeAll, describe, expect, test } from "vitest";
import { drawChart } from "../../tools/simulation/chart.ts";
import { openFifo, openScheduler } from "../../tools/simulation/gates.ts";
import { meetsTarget } from "../../tools/simulation/scenario.ts";
import { SCENARIOS } from "../../tools/simulation/scenarios/index.ts";
import { drawTable } from "../../tools/simulation/table.ts";

const missed = ({ figures }) => figures.filter((figure) => !meetsTarget(figure));

describe.each(SCENARIOS.map((scenario) => [scenario.title, scenario]))("%s", (_title, scenario) => {
  let scheduled;
  let plain;
  beforeAll(() => {
    [scheduled, plain] = [scenario.run(openScheduler, 1), scenario.run(openFifo, 1)];
  }, 60_000);

  test("the scheduler meets every target", () => {
    expect(missed(scheduled)).toEqual([]);
  });

  test("a plain queue misses a target", () => {
    expect(missed(plain)).not.toEqual([]);
  });

  test("the manual has the table and the chart that `npm run simulate` makes", () => {
    expect(readFileSync("docs/internals/performance.md", "utf8")).toContain(
      drawTable(scheduled, plain),
    );
    expect(readFileSync(`docs/internals/charts/${scenario.name}.svg`, "utf8")).toBe(
      drawChart(scenario, scheduled, plain),
    );
  });
});
