// `npm run chaos`: mixed traffic and faults through workerd, and then a check of every promise.
import { openSync, writeSync } from "node:fs";
import * as z from "zod";
import { exitWhenInterrupted, fail, flag, readOptions } from "../scripts/lib/command.ts";
import { formatCount, formatSecondsSince } from "../scripts/lib/format.ts";
import { checkPromise, PROMISES } from "./checks/index.ts";
import { describeFault, describeFindings, describeRun, formatMebibytes } from "./report.ts";
import { runChaos } from "./run.ts";
import { SABOTAGE_NAMES, SABOTAGES } from "./sabotage.ts";

const SOAK_MINUTES = 10;

const count = z.coerce.number().int().nonnegative();
const options = readOptions(
  {
    seed: count.default(1),
    requests: count.positive().default(10_000),
    faults: count.default(30),
    break: z
      .string()
      .transform((names) => names.split(","))
      .pipe(z.array(z.enum(SABOTAGE_NAMES)))
      .default([]),
    soak: flag,
    minutes: z.coerce.number().positive().optional(),
    log: z.string().optional(),
  },
  `npm run chaos -- [--seed 1] [--requests 10000] [--faults 30] [--minutes N] [--soak] [--log FILE] [--break ${SABOTAGE_NAMES.join("|")}[,...]]`,
);
exitWhenInterrupted();

/** Unbuffered, as its last lines matter most when the run fails. */
function openLog(path: string): (line: string) => void {
  try {
    const file = openSync(path, "w");
    return (line) => void writeSync(file, `${line}\n`);
  } catch (error) {
    return fail(`--log: ${(error as Error).message}`);
  }
}

const startMs = performance.now();
const log = options.log === undefined ? () => {} : openLog(options.log);
const sabotages = options.break.map((name) => SABOTAGES[name]);
for (const { effect } of sabotages) console.log(`Broken on purpose: ${effect}.`);

const record = await runChaos({
  ...options,
  sabotages,
  isSoak: options.soak,
  trafficMsMax: (options.minutes ?? (options.soak ? SOAK_MINUTES : Infinity)) * 60_000,
  onOutput: (line) => log(`${new Date().toISOString()} ${line}`),
  onRest({ calls, faults, liveBytes }) {
    const heap = liveBytes
      .slice(-1)
      .map((bytes) => `, heaps ${Object.values(bytes).map(formatMebibytes).join(", ")}`);
    const done = `${formatCount(calls.length)} requests, ${faults.length} faults`;
    console.log(`${formatSecondsSince(startMs)}: ${done}${heap.join("")}`);
  },
});
for (const fault of record.faults) log(describeFault(fault));

const verdicts = new Map(PROMISES.map((promise) => [promise, checkPromise(promise, record)]));
const broken = PROMISES.filter((promise) => verdicts.get(promise)?.breaches.length);
console.log(`\n${describeRun(record)}\n\n${describeFindings(verdicts)}\n`);
console.log(
  `Seed ${options.seed}, ${formatSecondsSince(startMs)}. ` +
    (broken.length > 0 ? `Broken: ${broken.join(", ")}.` : "No promise was broken."),
);
const unjudged = PROMISES.filter((promise) => verdicts.get(promise)?.tallies.size === 0);
if (unjudged.length > 0) console.log(`The run was too short to judge: ${unjudged.join(", ")}.`);
for (const { promise, effect } of sabotages)
  if (!broken.includes(promise)) console.log(`Not caught: ${effect}.`);
process.exitCode = broken.length > 0 ? 1 : 0;
