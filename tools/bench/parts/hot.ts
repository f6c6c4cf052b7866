// What a hot tenant asks of its object, at a steady pace: how often it calls, and whether it waits.
import { setTimeout as sleep } from "node:timers/promises";
import { formatCount } from "../../scripts/lib/format.ts";
import { startRuntime } from "../../workerd/runtime.ts";
import { takeCounts, type Counted } from "../harness/census.ts";
import { total } from "../harness/counts.ts";
import { ANSWERS, drive, type Traffic } from "../harness/load.ts";
import { HOT_LIMIT_PER_SECOND } from "../harness/policy.ts";
import { COUNTED_GATEWAY, PROXY } from "../harness/programs.ts";
import { shuffledRounds } from "../harness/rounds.ts";
import { Stage } from "../harness/stage.ts";
import { itemise, median, quantile, summarise, withDecimals } from "../report.ts";
import { markdownTable } from "../table.ts";
import { atMost, under, type Findings, type Settings, type Verdict } from "./part.ts";

const DEMANDS = [
  { title: "at half its limit", timesLimit: 0.5, callsPer100Max: 3 },
  { title: "at twice its limit", timesLimit: 2, callsPer100Max: 10 },
];
/** A run that sent less than this share of its demand has not shown what it was to show. */
const SHARE_OF_DEMAND_MIN = 0.95;

const OBJECT_DELAY_MS = 50;
const ADDED_WAIT_MS_MAX = 2;
/** Slow enough that requests do not queue for the CPU. */
const WAIT_PER_SECOND = 200;

interface Paced {
  readonly perSecond: number;
  readonly admittedPerSecond: number;
  /** Resolves once the calls that follow the traffic's end have been counted too. */
  readonly counted: Promise<Counted>;
}

async function pace(stage: Stage, timesLimit: number, settings: Settings): Promise<Paced> {
  const runtime = await startRuntime(COUNTED_GATEWAY, stage.setup.vars);
  const traffic: Traffic = {
    ...(await stage.traffic(runtime.url, "posts", "hot", "hot")),
    expected: ANSWERS.admitted,
    ...(timesLimit > 1 && { orElse: ANSWERS.refused }),
  };
  const load = { ...settings, perSecond: timesLimit * HOT_LIMIT_PER_SECOND };
  await drive(traffic, { ...load, seconds: settings.warmUpSeconds });
  await takeCounts(runtime);
  const seconds = settings.rounds * settings.seconds;
  const { answered, admitted, elapsedMs } = await drive(traffic, { ...load, seconds });
  return {
    perSecond: (answered / elapsedMs) * 1000,
    admittedPerSecond: (admitted / elapsedMs) * 1000,
    counted: sleep(settings.watchSeconds * 1000)
      .then(() => takeCounts(runtime, answered))
      .finally(() => runtime[Symbol.asyncDispose]()),
  };
}

async function timeWait(stage: Stage, settings: Settings): Promise<Findings> {
  const vars = { ...stage.setup.vars, OBJECT_DELAY_MS: String(OBJECT_DELAY_MS) };
  await using gateway = await startRuntime(COUNTED_GATEWAY, vars);
  await using proxy = await startRuntime(PROXY, vars);
  const traffics = {
    gateway: await stage.admitted(gateway.url, "posts"),
    proxy: await stage.proxied(proxy.url, "posts"),
  };
  const warmUp = { ...settings, seconds: settings.warmUpSeconds / 2 };
  await shuffledRounds(traffics, 1, (traffic) => drive(traffic, warmUp));
  const rounds = await shuffledRounds(traffics, settings.rounds, async (traffic) => {
    const { latenciesMs } = await drive(traffic, { ...settings, perSecond: WAIT_PER_SECOND });
    return latenciesMs;
  });

  const toRow = (title: string, side: keyof typeof traffics): string[] => [
    title,
    ...[0.5, 0.99].map((share) =>
      summarise(
        rounds.map((round) => quantile(round[side], share)),
        withDecimals(2),
      ),
    ),
  ];
  const delayed = `each object call ${OBJECT_DELAY_MS} ms slower`;
  const header = [`${WAIT_PER_SECOND} a second, ${delayed}`, "Median, ms", "p99, ms"];
  const rows = [toRow("Sluicegate", "gateway"), toRow("No limiter", "proxy")];
  const addedMs = median(rounds.map((round) => median(round.gateway) - median(round.proxy)));
  return {
    tables: [markdownTable(header, rows)],
    verdicts: [under(`A hot tenant: added wait, ms, ${delayed}`, addedMs, ADDED_WAIT_MS_MAX)],
  };
}

export async function measureHot(settings: Settings): Promise<Findings> {
  const stage = await Stage.start();
  const runs = [];
  for (const demand of DEMANDS)
    runs.push({ ...demand, ...(await pace(stage, demand.timesLimit, settings)) });
  const wait = await timeWait(stage, settings);

  const rows: string[][] = [];
  const verdicts: Verdict[] = [];
  for (const { title, timesLimit, callsPer100Max, perSecond, admittedPerSecond, counted } of runs) {
    const { calls, units } = await counted;
    const per100 = (100 * total(calls)) / units;
    const rates = [perSecond, admittedPerSecond].map(formatCount);
    rows.push([title, ...rates, per100.toFixed(2), itemise(calls)]);
    const verdict = atMost(`A hot tenant ${title}: object calls per 100`, per100, callsPer100Max);
    const wasSent = perSecond >= SHARE_OF_DEMAND_MIN * timesLimit * HOT_LIMIT_PER_SECOND;
    verdicts.push(
      wasSent ? verdict : { ...verdict, figure: `only ${rates[0]} a second sent`, isMet: false },
    );
  }
  const header = [
    `A tenant with ${formatCount(HOT_LIMIT_PER_SECOND)} a second`,
    "Sent a second",
    "Admitted a second",
    "Object calls per 100",
    "Object calls",
  ];
  return {
    tables: [markdownTable(header, rows), ...wait.tables],
    verdicts: [...verdicts, ...wait.verdicts],
  };
}
