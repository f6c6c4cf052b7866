import { setTimeout as sleep } from "node:timers/promises";
import { formatCount } from "../../scripts/lib/format.ts";
import { GATEWAY, type Program } from "../../workerd/bundle.ts";
import { startRuntime, type Runtime } from "../../workerd/runtime.ts";
import { chatEnding, tokenEvent } from "../harness/events.ts";
import { PIPE } from "../harness/programs.ts";
import { shuffledRounds } from "../harness/rounds.ts";
import { StreamStage } from "../harness/stream-stage.ts";
import { median, quantile, summarise, withDecimals } from "../report.ts";
import { markdownTable } from "../table.ts";
import { atMost, under, type Findings, type Settings, type Verdict } from "./part.ts";

const ADDED_MS_MAX = 1;
const SHARE_OF_EARLIER_MAX = { cpu: 0.7, addedDelay: 0.5 };
/** Long enough for workerd to go idle, as it does between a model's tokens. */
const GAP_MS = 5;
const WARM_UP_TOKENS = 3000;

const [OURS, THE_PIPE] = ["Sluicegate", "The pipe"];

interface Sample {
  /** For each token, the time from the upstream's write to the client's read. */
  readonly delaysMs: number[];
  /** For one token, without the stream's opening and its end. */
  readonly cpuUs: number;
}

type Round = Record<string, Sample>;

/** Streams a chat completion through an `openai` route, one token to a chunk. */
export async function streamTokens(
  stage: StreamStage,
  runtime: Runtime,
  tokens: number,
  gapMs = GAP_MS,
): Promise<Sample> {
  const stream = await stage.open(runtime.url, "chat");
  // The first waits for the stream to be set up.
  await stream.carry(tokenEvent(0));
  const cpuMsBefore = runtime.cpuMs();
  const delaysMs: number[] = [];
  while (delaysMs.length < tokens) {
    if (gapMs > 0) await sleep(gapMs);
    delaysMs.push(await stream.carry(tokenEvent(delaysMs.length + 1)));
  }
  const cpuUs = ((runtime.cpuMs() - cpuMsBefore) / tokens) * 1000;
  await stream.carry(chatEnding(tokens + 1));
  await stream.end();
  return { delaysMs, cpuUs };
}

export function tokensIn(seconds: number): number {
  return Math.ceil((seconds * 1000) / GAP_MS);
}

type Figure = (round: Round, side: string) => number;

const cpuUs: Figure = (round, side) => round[side]?.cpuUs ?? NaN;
const delayMs: Figure = (round, side) => median(round[side]?.delaysMs ?? []);
const abovePipeMs: Figure = (round, side) => delayMs(round, side) - delayMs(round, THE_PIPE);

function toRow(rounds: Round[], side: string): string[] {
  const column = (figure: Figure): number[] => rounds.map((round) => figure(round, side));
  const allDelaysMs = rounds.flatMap((round) => round[side]?.delaysMs ?? []);
  return [
    side,
    summarise(column(cpuUs), formatCount),
    summarise(column(delayMs), withDecimals(2)),
    side === THE_PIPE ? "" : summarise(column(abovePipeMs), withDecimals(2)),
    quantile(allDelaysMs, 0.99).toFixed(2),
  ];
}

function verdictsAgainst(rounds: Round[], revision: string): Verdict[] {
  const share = (figure: Figure): number =>
    median(rounds.map((round) => figure(round, OURS) / figure(round, revision)));
  const { cpu, addedDelay } = SHARE_OF_EARLIER_MAX;
  return [
    atMost(`A token event: CPU, times that of ${revision}`, share(cpuUs), cpu),
    atMost(`A token event: added delay, times that of ${revision}`, share(abovePipeMs), addedDelay),
  ];
}

export async function measureTokens(settings: Settings): Promise<Findings> {
  const { against: revision } = settings;
  const programs: Record<string, Program> = {
    [OURS]: GATEWAY,
    ...(revision && { [revision]: { ...GATEWAY, revision } }),
    [THE_PIPE]: PIPE,
  };
  const stage = await StreamStage.start();
  const runtimes: Record<string, Runtime> = {};
  for (const [side, program] of Object.entries(programs))
    runtimes[side] = await startRuntime(program, stage.setup.vars);

  await shuffledRounds(runtimes, 1, (runtime) => streamTokens(stage, runtime, WARM_UP_TOKENS, 0));
  const rounds = await shuffledRounds(runtimes, settings.rounds, (runtime) =>
    streamTokens(stage, runtime, tokensIn(settings.seconds)),
  );
  for (const runtime of Object.values(runtimes)) await runtime[Symbol.asyncDispose]();

  const header = ["A token event", "CPU, µs", "Delay, ms", "Above the pipe, ms", "p99, ms"];
  const rows = Object.keys(programs).map((side) => toRow(rounds, side));
  const addedMs = median(rounds.map((round) => abovePipeMs(round, OURS)));
  return {
    tables: [markdownTable(header, rows)],
    verdicts: [
      under("A token event: delay above the pipe's, ms", addedMs, ADDED_MS_MAX),
      ...(revision ? verdictsAgainst(rounds, revision) : []),
    ],
  };
}
