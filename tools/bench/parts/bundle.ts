import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { startAlone } from "../../workerd/alone.ts";
import { bundle, GATEWAY, type Program } from "../../workerd/bundle.ts";
import { sendOne } from "../harness/load.ts";
import { EMPTY } from "../harness/programs.ts";
import { shuffledRounds } from "../harness/rounds.ts";
import { Stage } from "../harness/stage.ts";
import { median, summarise, withDecimals } from "../report.ts";
import { markdownTable } from "../table.ts";
import { atMost, under, type Findings, type Settings } from "./part.ts";

const GZIPPED_KIB_MAX = 300;
const START_UP_MS_MAX = 50;
const START_UP_RATIO_MAX = 0.65;
/** A start is brief and one is noisy, so this part takes more rounds than the others. */
const STARTS_PER_ROUND = 3;
/** Linux brings a thread's CPU time up to date when the thread goes idle. */
const SETTLE_MS = 30;

interface Start {
  /** Until workerd listens, by when it has compiled the script and run its top level. */
  readonly startUpMs: number;
  /** The Worker and the tenant's object, which share the isolate. */
  readonly firstRequestMs: number;
}

const PHASES: Record<string, (start: Start) => number> = {
  "Start-up, above an empty Worker's": ({ startUpMs }) => startUpMs,
  "The first request": ({ firstRequestMs }) => firstRequestMs,
  // Work that is only put off moves from the first row to the second, and stays in this one.
  Both: ({ startUpMs, firstRequestMs }) => startUpMs + firstRequestMs,
};

async function timeStart(stage: Stage, program: Program): Promise<Start> {
  await using runtime = await startAlone(program, stage.setup.vars);
  await sleep(SETTLE_MS);
  const startUpMs = runtime.cpuMs();
  if (program === EMPTY) return { startUpMs, firstRequestMs: 0 };
  await sendOne(await stage.admitted(runtime.url));
  await sleep(SETTLE_MS);
  return { startUpMs, firstRequestMs: runtime.cpuMs() - startUpMs };
}

/** Each program's starts, less what an empty Worker's took in the same round. */
async function timeStarts(programs: readonly Program[], rounds: number): Promise<Start[][]> {
  const stage = await Stage.start();
  const subjects = { ...Object.fromEntries(programs.entries()), empty: EMPTY };
  const results = await shuffledRounds<string, Program, Start>(subjects, rounds, (program) =>
    timeStart(stage, program),
  );
  return programs.map((_, at) =>
    results.map(({ [at]: start, empty }) => ({
      startUpMs: start!.startUpMs - empty!.startUpMs,
      firstRequestMs: start!.firstRequestMs,
    })),
  );
}

function kibOf(program: Program): { minified: number; gzipped: number } {
  const bytes = Buffer.concat(bundle(program).modules.map(({ path }) => readFileSync(path)));
  return { minified: bytes.length / 1024, gzipped: gzipSync(bytes).length / 1024 };
}

export async function measureBundle({ rounds, against }: Settings): Promise<Findings> {
  const programs = against ? [GATEWAY, { ...GATEWAY, revision: against }] : [GATEWAY];
  const starts = await timeStarts(programs, rounds * STARTS_PER_ROUND);
  const sizes = programs.map(kibOf);

  const [ours = [], theirs = []] = starts;
  const ratioOf = (phase: (start: Start) => number): number =>
    median(ours.map(phase)) / median(theirs.map(phase));
  const phaseRows = Object.entries(PHASES).map(([name, phase]) => [
    name,
    ...starts.map((each) => summarise(each.map(phase), withDecimals(0))),
    ...(against ? [ratioOf(phase).toFixed(2)] : []),
  ]);
  const sizeRows = [
    ["Minified", ...sizes.map(({ minified }) => minified.toFixed(0))],
    ["Gzipped", ...sizes.map(({ gzipped }) => gzipped.toFixed(0))],
  ];
  const columns = against ? ["Sluicegate", against] : ["Sluicegate"];
  const startUp = ({ startUpMs }: Start): number => startUpMs;
  return {
    tables: [
      markdownTable(["The bundle, console included, KiB", ...columns], sizeRows),
      markdownTable(
        ["CPU on workerd alone, ms", ...columns, ...(against ? ["Ratio"] : [])],
        phaseRows,
      ),
    ],
    verdicts: [
      under("The bundle, gzipped, KiB", kibOf(GATEWAY).gzipped, GZIPPED_KIB_MAX),
      under("Start-up CPU, ms", median(ours.map(startUp)), START_UP_MS_MAX),
      ...(against
        ? [atMost(`Start-up, times that of ${against}`, ratioOf(startUp), START_UP_RATIO_MAX)]
        : []),
    ],
  };
}
