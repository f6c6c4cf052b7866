import { setTimeout as sleep } from "node:timers/promises";
import { formatCount } from "../../scripts/lib/format.ts";
import { GATEWAY } from "../../workerd/bundle.ts";
import { startRuntime } from "../../workerd/runtime.ts";
import { takeCounts, type Counted } from "../harness/census.ts";
import { total } from "../harness/counts.ts";
import { drive, type Load, type Traffic } from "../harness/load.ts";
import { startMeteredStage, type CallKind, type MeteredStage } from "../harness/metered-stage.ts";
import { COUNTED_GATEWAY } from "../harness/programs.ts";
import { shuffledRounds } from "../harness/rounds.ts";
import { summarise, withDecimals } from "../report.ts";
import { markdownTable } from "../table.ts";
import type { Findings, Settings } from "./part.ts";

const ROWS_PER_CALL_MAX = 6;

const TITLES: Record<CallKind, string> = {
  plain: "A plain request",
  chat: "A chat completion",
  stream: "A streamed chat completion",
  response: "A stored response",
};
const KINDS = Object.keys(TITLES) as CallKind[];

/** Each round's CPU for one call of each kind, in µs, on a gateway that counts nothing. */
async function timeCalls(
  stage: MeteredStage,
  settings: Settings,
): Promise<Record<CallKind, number>[]> {
  await using runtime = await startRuntime(GATEWAY, stage.vars);
  const traffics = {} as Record<CallKind, Traffic>;
  for (const kind of KINDS) traffics[kind] = await stage.traffic(runtime.url, kind);
  const cpuUs = async (traffic: Traffic, load: Load): Promise<number> => {
    const beforeMs = runtime.cpuMs();
    const { answered } = await drive(traffic, load);
    return ((runtime.cpuMs() - beforeMs) / answered) * 1000;
  };
  const warmUp = { ...settings, seconds: settings.warmUpSeconds / 2 };
  await shuffledRounds(traffics, 1, (traffic) => cpuUs(traffic, warmUp));
  return await shuffledRounds(traffics, settings.rounds, (traffic) => cpuUs(traffic, settings));
}

/** Counts the object calls and rows of steady load, with those that follow its end. */
async function countCalls(
  stage: MeteredStage,
  kind: CallKind,
  settings: Settings,
): Promise<Counted> {
  await using runtime = await startRuntime(COUNTED_GATEWAY, stage.vars);
  const traffic = await stage.traffic(runtime.url, kind);
  await drive(traffic, settings);
  await takeCounts(runtime);
  const seconds = settings.rounds * settings.seconds;
  const { answered } = await drive(traffic, { ...settings, seconds });
  await sleep(settings.watchSeconds * 1000);
  return await takeCounts(runtime, answered);
}

function rowsByTable({ rows, units }: Counted): string {
  return Object.entries(rows)
    .filter(([, count]) => count / units >= 0.005)
    .sort(([, a], [, b]) => b - a)
    .map(([table, count]) => `\`${table}\` ${(count / units).toFixed(2)}`)
    .join(", ");
}

export async function measureMetered(settings: Settings): Promise<Findings> {
  const stage = await startMeteredStage();
  const rounds = await timeCalls(stage, settings);
  const lines: string[][] = [];
  let rowsMax = 0;
  for (const kind of KINDS) {
    const counted = await countCalls(stage, kind, settings);
    const rows = total(counted.rows) / counted.units;
    rowsMax = Math.max(rowsMax, rows);
    const cpusUs = rounds.map((round) => round[kind]);
    const ratios = rounds.map((round) => round[kind] / round.plain);
    lines.push([
      TITLES[kind],
      summarise(cpusUs, formatCount),
      kind === "plain" ? "1" : summarise(ratios, withDecimals(2)),
      (total(counted.calls) / counted.units).toFixed(2),
      rows.toFixed(2),
      rowsByTable(counted),
    ]);
  }
  const header = ["Call", "CPU, µs", "Times plain", "Object calls", "Rows written", "By table"];
  const verdict = {
    work: "Rows written for a metered call, under steady load",
    figure: rowsMax.toFixed(2),
    target: `at most ${ROWS_PER_CALL_MAX}`,
    isMet: rowsMax <= ROWS_PER_CALL_MAX,
  };
  return { tables: [markdownTable(header, lines)], verdicts: [verdict] };
}
