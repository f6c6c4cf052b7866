import { formatCount } from "../../scripts/lib/format.ts";
import { shuffledRounds } from "../harness/rounds.ts";
import {
  decideForPartitions,
  decideForTeams,
  decideForTenants,
  findRoute,
  relayEvents,
  turnQueue,
  type Step,
} from "../harness/workloads.ts";
import { median, summarise, withDecimals } from "../report.ts";
import { markdownTable } from "../table.ts";
import type { Findings, Settings } from "./part.ts";

const GROWTH = 10;
const RATIO_MAX = 1.5;
const WARM_UP_ROUNDS = 2;
const MS_PER_SECOND_OF_ROUND = 70;
const STEPS_PER_READING = 20;

interface Dimension {
  readonly title: string;
  readonly unit: "decision" | "KiB";
  readonly small: number;
  /** By default, `GROWTH` times `small`. */
  readonly large?: number;
  readonly setUp: (size: number) => Step;
}

const DIMENSIONS: Dimension[] = [
  { title: "Tenants, each with its limits", unit: "decision", small: 100, setUp: decideForTenants },
  {
    title: "Tenants among 2,000 waiters",
    unit: "decision",
    small: 100,
    setUp: (size) => turnQueue(2000, size),
  },
  { title: "Partitions", unit: "decision", small: 1000, setUp: decideForPartitions },
  {
    title: "Teams with an own limit, ten calling",
    unit: "decision",
    small: 10,
    large: 1000,
    setUp: (size) => decideForTeams(size, 10),
  },
  {
    title: "Teams with an own limit, all calling",
    unit: "decision",
    small: 10,
    large: 1000,
    setUp: decideForTeams,
  },
  { title: "Routes", unit: "decision", small: 20, setUp: findRoute },
  { title: "Waiters", unit: "decision", small: 200, setUp: (size) => turnQueue(size, 20) },
  { title: "Bytes of a small event", unit: "KiB", small: 1000, setUp: relayEvents },
  { title: "Bytes of a large event", unit: "KiB", small: 100_000, setUp: relayEvents },
];

/** Each call of the result runs on for `spanMs`, and returns the microseconds for one unit of work. */
function createTimer(step: Step, spanMs: number): () => number {
  let serial = 0;
  return () => {
    const startMs = performance.now();
    let units = 0;
    while (performance.now() - startMs < spanMs) {
      for (let steps = 0; steps < STEPS_PER_READING; steps++) units += step(serial++);
    }
    return ((performance.now() - startMs) / units) * 1000;
  };
}

async function compare(
  { title, unit, small, large = small * GROWTH, setUp }: Dimension,
  settings: Settings,
): Promise<{ row: string[]; ratio: number }> {
  const spanMs = MS_PER_SECOND_OF_ROUND * settings.seconds;
  const timers = {
    small: createTimer(setUp(small), spanMs),
    large: createTimer(setUp(large), spanMs),
  };
  const timed = await shuffledRounds(timers, WARM_UP_ROUNDS + settings.rounds, (time) => time());
  const rounds = timed.slice(WARM_UP_ROUNDS);
  const ratios = rounds.map((round) => round.large / round.small);
  const timeOf = (size: keyof typeof timers): string =>
    (median(rounds.map((round) => round[size])) * (unit === "KiB" ? 1024 : 1)).toFixed(2);
  return {
    ratio: median(ratios),
    row: [
      title,
      `${formatCount(small)} and ${formatCount(large)}`,
      `${timeOf("small")} and ${timeOf("large")} µs a ${unit}`,
      summarise(ratios, withDecimals(2)),
    ],
  };
}

export async function measureScaling(settings: Settings): Promise<Findings> {
  const compared = [];
  for (const dimension of DIMENSIONS) compared.push(await compare(dimension, settings));
  const worst = Math.max(...compared.map(({ ratio }) => ratio));
  return {
    tables: [
      markdownTable(
        ["What grows", "Sizes", "Times", "Ratio"],
        compared.map(({ row }) => row),
      ),
    ],
    verdicts: [
      {
        work: "Time at ten times the size, the worst ratio",
        figure: worst.toFixed(2),
        target: `at most ${RATIO_MAX}`,
        isMet: worst <= RATIO_MAX,
      },
    ],
  };
}
