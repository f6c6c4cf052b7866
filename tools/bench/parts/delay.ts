import { setTimeout as sleep } from "node:timers/promises";
import { GATEWAY } from "../../workerd/bundle.ts";
import { startRuntime } from "../../workerd/runtime.ts";
import { chatEnding, tokenEvent } from "../harness/events.ts";
import { PIPE } from "../harness/programs.ts";
import { shuffledRounds } from "../harness/rounds.ts";
import { StreamStage } from "../harness/stream-stage.ts";
import { median, quantile, summarise, withDecimals } from "../report.ts";
import { markdownTable } from "../table.ts";
import type { Findings, Settings } from "./part.ts";

const ADDED_MS_MAX = 1;
const TOKENS_PER_SECOND_OF_ROUND = 70;
/** Long enough for workerd to go idle, as it does between a model's tokens. */
const GAP_MS = 5;
const WARM_UP_TOKENS = 3000;

const TITLES = { gateway: "Through Sluicegate", pipe: "Through the pipe", direct: "Directly" };
type Side = keyof typeof TITLES;

/** The time from the upstream's write of each token to the client's read. */
async function timeTokens(
  stage: StreamStage,
  url: string,
  tokens: number,
  gapMs: number,
): Promise<number[]> {
  const stream = await stage.open(url, "chat");
  // The first waits for the stream to be set up.
  await stream.carry(tokenEvent(0));
  const delaysMs: number[] = [];
  while (delaysMs.length < tokens) {
    if (gapMs > 0) await sleep(gapMs);
    delaysMs.push(await stream.carry(tokenEvent(delaysMs.length + 1)));
  }
  await stream.carry(chatEnding(tokens + 1));
  await stream.end();
  return delaysMs;
}

export async function measureDelay(settings: Settings): Promise<Findings> {
  const stage = await StreamStage.start();
  await using gateway = await startRuntime(GATEWAY, stage.setup.vars);
  await using pipe = await startRuntime(PIPE, stage.setup.vars);
  const urls = { gateway: gateway.url, pipe: pipe.url, direct: stage.upstreamUrl };
  const tokens = Math.ceil(TOKENS_PER_SECOND_OF_ROUND * settings.seconds);

  await shuffledRounds(urls, 1, (url) => timeTokens(stage, url, WARM_UP_TOKENS, 0));
  const rounds = await shuffledRounds(urls, settings.rounds, (url) =>
    timeTokens(stage, url, tokens, GAP_MS),
  );

  const abovePipeMs = (side: Side): number[] =>
    rounds.map((round) => median(round[side]) - median(round.pipe));
  const rows = (Object.keys(TITLES) as Side[]).map((side) => [
    TITLES[side],
    summarise(
      rounds.map((round) => median(round[side])),
      withDecimals(2),
    ),
    side === "gateway" ? summarise(abovePipeMs(side), withDecimals(2)) : "",
    quantile(
      rounds.flatMap((round) => round[side]),
      0.99,
    ).toFixed(2),
  ]);
  const addedMs = median(abovePipeMs("gateway"));
  return {
    tables: [
      markdownTable(
        ["One token event", "Median, ms", "Above the pipe, ms", "p99 of all rounds, ms"],
        rows,
      ),
    ],
    verdicts: [
      {
        work: "Delay of a token event, above the pipe's",
        figure: `${addedMs.toFixed(2)} ms`,
        target: `under ${ADDED_MS_MAX} ms`,
        isMet: addedMs < ADDED_MS_MAX,
      },
    ],
  };
}
