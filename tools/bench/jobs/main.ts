// `npm run bench:jobs`: what a job costs behind a short backlog, and behind a long one.
import * as z from "zod";
import { exitWhenInterrupted, fail, readOptions } from "../../scripts/lib/command.ts";
import { formatCount } from "../../scripts/lib/format.ts";
import { describeMachine, summarise } from "../report.ts";
import { markdownTable } from "../table.ts";
import { startBacklog, type Cost } from "./backlog.ts";

type Round = Record<"short" | "long", Cost>;

const MEASURES: [keyof Cost, string][] = [
  ["rowsRead", "Rows read"],
  ["rowsWritten", "Rows written"],
  ["ms", "Milliseconds"],
];

const count = z.coerce.number().int();
const options = readOptions(
  {
    short: count.min(100).default(1000),
    long: count.min(100).default(10_000),
    rounds: count.min(1).default(5),
    jobs: count.min(1).default(100),
  },
  "npm run bench:jobs -- [--short 1000] [--long 10000] [--rounds 5] [--jobs 100]",
);
exitWhenInterrupted();

async function measureRounds(): Promise<Round[]> {
  console.error("Filling the backlogs");
  const long = await startBacklog(options.long);
  const short = await startBacklog(options.short);
  const rounds: Round[] = [];
  for (let round = 0; round <= options.rounds; round++) {
    console.error(round === 0 ? "Warming up" : `Round ${round} of ${options.rounds}`);
    rounds.push({
      short: await short.turnOver(options.jobs),
      long: await long.turnOver(options.jobs),
    });
  }
  return rounds.slice(1);
}

console.log(describeMachine());
const rounds = await measureRounds().catch((error: unknown) => fail(String(error)));
const column = (figure: (round: Round) => number, digits: number): string =>
  summarise(rounds.map(figure), (value) => value.toFixed(digits));

const pending = [options.short, options.long].map((size) => `${formatCount(size)} pending`);
const rows = MEASURES.map(([measure, name]) => [
  name,
  column(({ short }) => short[measure], 1),
  column(({ long }) => long[measure], 1),
  column(({ short, long }) => long[measure] / short[measure], 2),
]);
console.log(`\n${markdownTable(["For each job", ...pending, "Ratio"], rows)}\n`);
console.log(
  `Each cell is the median of ${rounds.length} rounds of ${options.jobs} jobs, and their range.`,
);
process.exit(0);
