// The counted runs, which the rows and the bill share. They mostly wait, and so overlap.
import { setTimeout as sleep } from "node:timers/promises";
import { bundle, type Program } from "../../workerd/bundle.ts";
import { startRuntime, type Runtime } from "../../workerd/runtime.ts";
import type { Settings } from "../parts/part.ts";
import { COUNTS_PATH, type Counts } from "./counts.ts";
import { losslessEvent } from "./events.ts";
import { drive, sendOne } from "./load.ts";
import { COUNTED_GATEWAY, COUNTED_PEER } from "./programs.ts";
import { Stage } from "./stage.ts";
import { StreamStage } from "./stream-stage.ts";

/** Counts, and the requests or stream-hours that caused them. */
export interface Counted extends Counts {
  readonly units: number;
}

export interface GaugeSet {
  readonly hot: Counted;
  readonly flood: Counted;
  readonly first: Counted;
  readonly lone: Counted;
  readonly streamHour: Counted;
}

export type Censuses = Record<"gateway" | "peer", GaugeSet>;

const HOUR_MS = 3_600_000;
const EVENT_GAP_MS = 1000;

export async function takeCounts({ url }: Runtime, units = 0): Promise<Counted> {
  const response = await fetch(new URL(COUNTS_PATH, url), { headers: { connection: "close" } });
  return { ...((await response.json()) as Counts), units };
}

/** Lets work run one piece at a time, so that each load has the machine to itself. */
function createTurns(): <Result>(work: () => Promise<Result>) => Promise<Result> {
  let last: Promise<unknown> = Promise.resolve();
  return (work) => {
    const turn = last.then(work);
    last = turn;
    return turn;
  };
}

const inTurn = createTurns();

async function countLoad(
  program: Program,
  kind: "proxied" | "refused",
  settings: Settings,
): Promise<Counted> {
  const stage = await Stage.start();
  await using runtime = await startRuntime(program, stage.setup.vars);
  const { answered } = await inTurn(async () => {
    const traffic = await stage[kind](runtime.url);
    await drive(traffic, { ...settings, seconds: settings.warmUpSeconds / 2 });
    await takeCounts(runtime);
    return drive(traffic, { ...settings, seconds: settings.rounds * settings.seconds });
  });
  await sleep(settings.watchSeconds * 1000);
  return await takeCounts(runtime, answered);
}

async function countSparse(
  program: Program,
  settings: Settings,
): Promise<Pick<GaugeSet, "first" | "lone">> {
  const stage = await Stage.start();
  await using runtime = await startRuntime(program, stage.setup.vars);
  async function countOne(tenant: string): Promise<Counted> {
    await takeCounts(runtime);
    await sendOne(await stage.proxied(runtime.url, "get", tenant));
    await sleep(settings.watchSeconds * 1000);
    return takeCounts(runtime, 1);
  }

  // The first request of all also makes the tables that the tenants share.
  await countOne("pioneer");
  const first = await countOne("sparse");
  await sleep(Math.max(0, settings.pauseSeconds - settings.watchSeconds) * 1000);
  return { first, lone: await countOne("sparse") };
}

async function countStream(program: Program, settings: Settings): Promise<Counted> {
  const stage = await StreamStage.start();
  await using runtime = await startRuntime(program, stage.setup.vars);
  const stream = await stage.open(runtime.url);
  async function tickFor(seconds: number): Promise<number> {
    const startMs = performance.now();
    for (let serial = 0; performance.now() - startMs < seconds * 1000; serial++) {
      await stream.carry(losslessEvent(serial));
      await sleep(EVENT_GAP_MS);
    }
    return (performance.now() - startMs) / HOUR_MS;
  }

  // Opening it costs what a lone request does, once, and not again each hour.
  await tickFor(settings.watchSeconds);
  await takeCounts(runtime);
  const counts = await takeCounts(runtime, await tickFor(settings.pauseSeconds));
  await stream.end();
  return counts;
}

async function countAll(program: Program, settings: Settings): Promise<GaugeSet> {
  const [hot, flood, sparse, streamHour] = await Promise.all([
    countLoad(program, "proxied", settings),
    countLoad(program, "refused", settings),
    countSparse(program, settings),
    countStream(program, settings),
  ]);
  return { hot, flood, ...sparse, streamHour };
}

async function countBoth(settings: Settings): Promise<Censuses> {
  // Bundling blocks this process, which must not happen while anything is timed.
  for (const program of [COUNTED_GATEWAY, COUNTED_PEER]) bundle(program);
  const [gateway, peer] = await Promise.all([
    countAll(COUNTED_GATEWAY, settings),
    countAll(COUNTED_PEER, settings),
  ]);
  return { gateway, peer };
}

let censuses: Promise<Censuses> | undefined;

export function takeCensus(settings: Settings): Promise<Censuses> {
  return (censuses ??= countBoth(settings));
}
