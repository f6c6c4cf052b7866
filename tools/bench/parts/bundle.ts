import { readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { bundle, GATEWAY, type Program } from "../../workerd/bundle.ts";
import { startRuntime } from "../../workerd/runtime.ts";
import { sendOne } from "../harness/load.ts";
import { EMPTY } from "../harness/programs.ts";
import { shuffledRounds } from "../harness/rounds.ts";
import { Stage } from "../harness/stage.ts";
import { median, summarise, withDecimals } from "../report.ts";
import { markdownTable } from "../table.ts";
import type { Findings, Settings, Verdict } from "./part.ts";

const GZIPPED_KIB_MAX = 300;
const START_UP_MS_MAX = 50;

interface Start {
  /** Until workerd listens, by when it has compiled the script and run its top level. */
  readonly startUpMs: number;
  readonly firstRequestMs: number;
}

async function timeStart(stage: Stage, program: Program): Promise<Start> {
  await using runtime = await startRuntime(program, stage.setup.vars);
  const startUpMs = runtime.cpuMs();
  if (program === GATEWAY) await sendOne(await stage.admitted(runtime.url));
  return { startUpMs, firstRequestMs: runtime.cpuMs() - startUpMs };
}

export async function measureBundle(settings: Settings): Promise<Findings> {
  const bytes = Buffer.concat(bundle(GATEWAY).modules.map(({ path }) => readFileSync(path)));
  const gzippedKib = gzipSync(bytes).length / 1024;

  const stage = await Stage.start();
  const programs = { gateway: GATEWAY, empty: EMPTY };
  const rounds = await shuffledRounds(programs, settings.rounds, (program) =>
    timeStart(stage, program),
  );
  const startUpsMs = rounds.map(({ gateway, empty }) => gateway.startUpMs - empty.startUpMs);
  const firstRequestsMs = rounds.map(({ gateway }) => gateway.firstRequestMs);

  const rows = [
    ["Minified, KiB", (bytes.length / 1024).toFixed(0)],
    ["Gzipped, KiB", gzippedKib.toFixed(0)],
    ["Start-up CPU above an empty Worker's, ms", summarise(startUpsMs, withDecimals(0))],
    [
      "CPU of the first request, Worker and object, ms",
      summarise(firstRequestsMs, withDecimals(0)),
    ],
  ];
  const under = (work: string, figure: number, limit: number, unit: string): Verdict => ({
    work,
    figure: `${figure.toFixed(0)} ${unit}`,
    target: `under ${limit} ${unit}`,
    isMet: figure < limit,
  });
  return {
    tables: [markdownTable(["The Worker, console included", "Figure"], rows)],
    verdicts: [
      under("The bundle, gzipped", gzippedKib, GZIPPED_KIB_MAX, "KiB"),
      under("Start-up CPU", median(startUpsMs), START_UP_MS_MAX, "ms"),
    ],
  };
}
