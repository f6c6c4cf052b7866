import { writeFileSync } from "node:fs";
import { drawChart } from "./chart.ts";
import { openFifo, openScheduler } from "./gates.ts";
import { bundleShipped } from "./leases/shipped.ts";
import { simulateLeases } from "./leases/table.ts";
import { meetsTarget } from "./scenario.ts";
import { SCENARIOS } from "./scenarios/index.ts";
import { drawTable } from "./table.ts";

const MANUAL_SEED = 1;
const CHARTS = new URL("../../docs/internals/charts/", import.meta.url);

const seed = Number(process.env.SEED ?? MANUAL_SEED);
if (!Number.isInteger(seed) || seed < 0 || seed >= 2 ** 31) {
  console.error("SEED must be a whole number from 0 to 2147483647.");
  process.exit(2);
}

for (const scenario of SCENARIOS) {
  const scheduler = scenario.run(openScheduler, seed);
  const fifo = scenario.run(openFifo, seed);
  console.log(`### ${scenario.title}\n\n${drawTable(scheduler, fifo)}\n`);
  if (!scheduler.figures.every(meetsTarget)) process.exitCode = 1;
  if (seed === MANUAL_SEED) {
    writeFileSync(new URL(`${scenario.name}.svg`, CHARTS), drawChart(scenario, scheduler, fifo));
  }
}

const { table, misses } = await simulateLeases(await bundleShipped(), seed);
console.log(`### Leases on 1 / 10 / 100 isolates\n\n${table}\n`);
for (const miss of misses) console.log(`Missed: ${miss}.`);
if (misses.length > 0) process.exitCode = 1;

console.log(
  `Seed ${seed}.${seed === MANUAL_SEED ? " The charts are in docs/internals/charts/." : ""}`,
);
