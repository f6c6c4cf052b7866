import { formatCount } from "../../scripts/lib/format.ts";
import { GATEWAY } from "../../workerd/bundle.ts";
import { startRuntime, type Runtime } from "../../workerd/runtime.ts";
import { losslessEvent } from "../harness/events.ts";
import { PIPE } from "../harness/programs.ts";
import { shuffledRounds } from "../harness/rounds.ts";
import { chunked, StreamStage } from "../harness/stream-stage.ts";
import { median, summarise, withDecimals } from "../report.ts";
import { markdownTable } from "../table.ts";
import type { Findings, Settings, Verdict } from "./part.ts";

const SHARE_OF_PIPE_MIN = 0.7;
const WARM_UP_ROUNDS = 3;

interface Pattern {
  readonly eventsPerChunk: number;
  /** About what the relay carries in half a second, which sizes a round. */
  readonly events: number;
}

/** A server writes each event as it happens. Only a replay comes in bursts. */
export const SINGLY: Pattern = { eventsPerChunk: 1, events: 5000 };
export const IN_BURSTS: Pattern = { eventsPerChunk: 100, events: 100_000 };

interface Sample {
  readonly perSecond: number;
  readonly cpuUs: number;
}

type Round = Record<"gateway" | "pipe", Sample>;

function compose({ eventsPerChunk, events }: Pattern, seconds: number): string[] {
  return Array.from({ length: Math.ceil((events * seconds) / eventsPerChunk) }, (_, chunk) =>
    Array.from({ length: eventsPerChunk }, (_, at) =>
      losslessEvent(chunk * eventsPerChunk + at),
    ).join(""),
  );
}

/** What the client must get, and the same as the upstream writes it. */
export function prepare(
  pattern: Pattern,
  seconds: number,
): { text: string; wire: Buffer; events: number } {
  const chunks = compose(pattern, seconds);
  const events = chunks.length * pattern.eventsPerChunk;
  return { text: chunks.join(""), wire: Buffer.from(chunked(chunks)), events };
}

async function race(
  stage: StreamStage,
  runtimes: Record<keyof Round, Runtime>,
  pattern: Pattern,
  settings: Settings,
): Promise<Round[]> {
  const { text, wire, events } = prepare(pattern, settings.seconds);

  const rounds = await shuffledRounds(
    runtimes,
    WARM_UP_ROUNDS + settings.rounds,
    async (runtime) => {
      const stream = await stage.open(runtime.url);
      await stream.carry(losslessEvent(0));
      const cpuMsBefore = runtime.cpuMs();
      const elapsedMs = await stream.carry(text, wire);
      const cpuUs = ((runtime.cpuMs() - cpuMsBefore) / events) * 1000;
      await stream.end();
      return { perSecond: (events / elapsedMs) * 1000, cpuUs };
    },
  );
  return rounds.slice(WARM_UP_ROUNDS);
}

function sharesOfPipe(rounds: Round[]): number[] {
  return rounds.map(({ gateway, pipe }) => gateway.perSecond / pipe.perSecond);
}

function toRows(title: string, rounds: Round[]): string[][] {
  const row = (name: string, side: keyof Round, share: string): string[] => [
    `${title}: ${name}`,
    summarise(
      rounds.map((round) => round[side].perSecond),
      formatCount,
    ),
    share,
    summarise(
      rounds.map((round) => round[side].cpuUs),
      withDecimals(1),
    ),
  ];
  return [
    row("Sluicegate", "gateway", summarise(sharesOfPipe(rounds), withDecimals(2))),
    row("the pipe", "pipe", "1"),
  ];
}

export async function measureRelay(settings: Settings): Promise<Findings> {
  const stage = await StreamStage.start();
  await using gateway = await startRuntime(GATEWAY, stage.setup.vars);
  await using pipe = await startRuntime(PIPE, stage.setup.vars);
  const singly = await race(stage, { gateway, pipe }, SINGLY, settings);
  const inBursts = await race(stage, { gateway, pipe }, IN_BURSTS, settings);

  const header = ["Events", "Events a second", "Times the pipe", "CPU an event, µs"];
  const rows = [...toRows("One to a chunk", singly), ...toRows("100 to a chunk", inBursts)];
  const verdictOn = (how: string, rounds: Round[]): Verdict => {
    const share = median(sharesOfPipe(rounds));
    return {
      work: `Small lossless events, ${how}, times the pipe's rate`,
      figure: share.toFixed(2),
      target: `at least ${SHARE_OF_PIPE_MIN}`,
      isMet: share >= SHARE_OF_PIPE_MIN,
    };
  };
  return {
    tables: [markdownTable(header, rows)],
    verdicts: [verdictOn("one to a chunk", singly), verdictOn("100 to a chunk", inBursts)],
  };
}
