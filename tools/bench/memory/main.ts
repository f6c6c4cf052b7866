// `npm run bench:memory`: what large request bodies, and a full memory budget, take of an isolate's 128 MB.
import * as z from "zod";
import { MIB } from "../../../src/lib/util/units.ts";
import { exitWhenInterrupted, fail, readOptions } from "../../scripts/lib/command.ts";
import { describeMachine } from "../report.ts";
import { markdownTable } from "../table.ts";
import { flood, type Measurement } from "./flood.ts";
import { fillBudget } from "./full.ts";
import { SCENARIOS, type Scenario } from "./scenarios.ts";

/** The rest of the isolate's 128 MB is for the body that is being parsed, and for garbage. */
const HELD_BYTES_MAX = 100e6;

const options = readOptions(
  {
    route: z.enum(["llm", "mcp", "batch", "job"]).optional(),
    bodies: z.coerce.number().optional(),
  },
  "npm run bench:memory -- [--route llm|mcp|batch|job] [--bodies 1|2|50]",
);
exitWhenInterrupted();

const inMb = (bytes: number): string => (bytes / 1e6).toFixed(0);
const inMib = (bytes: number): string => (bytes / MIB).toFixed(bytes < 2 * MIB ? 1 : 0);

function describeVerdicts(verdicts: readonly string[]): string {
  const countOf = (verdict: string): number => verdicts.filter((it) => it === verdict).length;
  return [...new Set(verdicts)]
    .toSorted()
    .map((verdict) => `${verdict} × ${countOf(verdict)}`)
    .join(", ");
}

function toRow(scenario: Scenario, measured: Measurement): string[] {
  const { route, bodies, filling, isChunked, tenants } = scenario;
  return [
    route,
    `${bodies} × ${inMib(measured.bodyBytes)} MiB, ${filling}${isChunked ? ", chunked" : ""}`,
    String(tenants),
    describeVerdicts(measured.verdicts),
    inMib(measured.sentBytesMax),
    (measured.ms / 1000).toFixed(1),
    inMb(measured.peakBytes),
    inMb(measured.heldBytes),
  ];
}

const chosen = SCENARIOS.filter(
  ({ route, bodies }) =>
    route === (options.route ?? route) && bodies === (options.bodies ?? bodies),
);
const rows: string[][] = [];
let overruns = 0;
for (const scenario of chosen) {
  const measured = await flood(scenario);
  if (measured.heldBytes > HELD_BYTES_MAX) overruns++;
  rows.push(toRow(scenario, measured));
  console.error(`${rows.length} of ${chosen.length}: ${rows.at(-1)?.join("; ")}`);
}

const header = [
  "Route",
  "Bodies",
  "Tenants",
  "Answers",
  "Sent, MiB",
  "Seconds",
  "Peak, MB",
  "Held, MB",
];
console.log(`${describeMachine()}\n\n${markdownTable(header, rows)}\n`);

const steps = await fillBudget();
overruns += steps.filter(({ heldBytes }) => heldBytes > HELD_BYTES_MAX).length;
const stepRows = steps.map(({ name, heldBytes }) => [name, inMb(heldBytes)]);
console.log(`${markdownTable(["Added", "Held, MB"], stepRows)}\n`);
if (overruns > 0) fail(`${overruns} scenarios held more than ${inMb(HELD_BYTES_MAX)} MB.`);
process.exit(0);
