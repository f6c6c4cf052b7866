// `npm run bench`: the gateway against its speed targets. The tables are Markdown.
import { spawnSync } from "node:child_process";
import * as z from "zod";
import { exitWhenInterrupted, fail, readOptions } from "../scripts/lib/command.ts";
import { STREAMS_MAX } from "./harness/policy.ts";
import { SHAPES } from "./harness/stage.ts";
import { workOutBill } from "./parts/bill.ts";
import { measureBundle } from "./parts/bundle.ts";
import { measureHot } from "./parts/hot.ts";
import { measureLedger } from "./parts/ledger.ts";
import { measureMetered } from "./parts/metered.ts";
import type { Part, Settings, Verdict } from "./parts/part.ts";
import { profile, PROFILED } from "./parts/profile.ts";
import { measureRelay } from "./parts/relay.ts";
import { measureAdmitted, measureGlobal, measureRefused } from "./parts/requests.ts";
import { measureRows } from "./parts/rows.ts";
import { measureScaling } from "./parts/scaling.ts";
import { measureStreams } from "./parts/streams.ts";
import { measureTokens } from "./parts/tokens.ts";
import { describeMachine } from "./report.ts";
import { markdownTable } from "./table.ts";

const PARTS = {
  admitted: measureAdmitted,
  refused: measureRefused,
  hot: measureHot,
  global: measureGlobal,
  rows: measureRows,
  metered: measureMetered,
  ledger: measureLedger,
  relay: measureRelay,
  tokens: measureTokens,
  streams: measureStreams,
  scaling: measureScaling,
  bundle: measureBundle,
  bill: workOutBill,
} satisfies Record<string, Part>;
const PART_NAMES = Object.keys(PARTS) as (keyof typeof PARTS)[];

function isCommit(revision: string): boolean {
  const words = ["rev-parse", "--verify", "--end-of-options", `${revision}^{commit}`];
  return spawnSync("git", words).status === 0;
}

const list = z.string().transform((names) => names.split(","));
const count = z.coerce.number().int().min(1);
const duration = z.coerce.number().positive();
const options = readOptions(
  {
    only: list.pipe(z.array(z.enum(PART_NAMES))).default(PART_NAMES),
    shapes: list.pipe(z.array(z.enum(SHAPES))).default([...SHAPES]),
    against: z.string().refine(isCommit, "is not a commit of this repository").optional(),
    rounds: count.default(9),
    seconds: duration.default(1.5),
    "warm-up": duration.default(10),
    connections: count.default(32),
    streams: count.max(STREAMS_MAX).default(1000),
    watch: duration.default(20),
    pause: duration.default(61),
    profile: z.enum(PROFILED).optional(),
  },
  `npm run bench -- [--only ${PART_NAMES.join(",")}] [--shapes ${SHAPES.join(",")}] [--against REVISION] [--rounds 9] [--seconds 1.5] [--warm-up 10] [--connections 32] [--streams 1000] [--watch 20] [--pause 61] [--profile ${PROFILED.join("|")}]`,
);
exitWhenInterrupted();

const settings: Settings = {
  ...options,
  warmUpSeconds: options["warm-up"],
  watchSeconds: options.watch,
  pauseSeconds: options.pause,
};
const { profile: profiled } = options;
const chosen: [string, Part][] = profiled
  ? [["profile", () => profile(settings, profiled)]]
  : options.only.map((name) => [name, PARTS[name]]);

console.log(describeMachine());
console.log(
  `A cell with a range is the median of ${settings.rounds} shuffled rounds, then the least and the greatest.`,
);

const verdicts: Verdict[] = [];
for (const [name, measure] of chosen) {
  console.log(`\n## ${name}`);
  const findings = await measure(settings).catch((error: unknown) => fail(String(error)));
  for (const table of findings.tables) console.log(`\n${table}`);
  verdicts.push(...findings.verdicts);
}

if (verdicts.length > 0) {
  const rows = verdicts.map(({ work, figure, target, isMet }) => [
    work,
    figure,
    target,
    isMet ? "met" : "missed",
  ]);
  console.log(`\n## targets\n\n${markdownTable(["Work", "Figure", "Target", "Result"], rows)}`);
}
process.exit(0);
