import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import { fail, readOptions } from "../../cli/command.ts";
import { temporaryFolder } from "../../tools/scripts/lib/command.ts";
import { startUpstream } from "../support/upstream.ts";
import { ALERTS, answerBadly, liveThrough, POLICY, READINGS, START_MS } from "./history.ts";
import { FIXTURES, startStage, user, WORKER } from "./stage.ts";

const USAGE = `npm run freeze:state -- NAME [--checkout DIR]

Runs a gateway, and records its storage and its answers in test/release/state/NAME.

  --checkout DIR   another release's checkout, installed and built (default: this one)`;

/** Longer than any isolate or object holds counts back from the Monitor. */
const REPORTED_MS = 15_000;

const { name, checkout } = readOptions(
  {
    name: z.string("is missing").regex(/^\w[\w.-]*$/, "must be a version, or a name like one"),
    checkout: z.string().default("."),
  },
  USAGE,
  { operand: "name" },
);
const folder = join(FIXTURES, name);
if (existsSync(folder)) fail(`${folder} exists. A release's state is never recorded twice.`);

const app = join(temporaryFolder(), "worker.ts");
const entry = JSON.stringify(resolve(checkout, "src/index.ts"));
writeFileSync(app, readFileSync(WORKER, "utf8").replace('"../../src/index.ts"', entry));

const policy = { ...POLICY, alerts: ALERTS };

const upstream = await startUpstream(answerBadly);
const stage = await startStage({ policy, nowMs: START_MS, objects: [] }, upstream, app);
try {
  const made = await liveThrough(stage, upstream);
  await sleep(REPORTED_MS);
  const answers = {};
  for (const path of READINGS) answers[path] = await stage.read(path);
  const ownLimits = await stage.json("GET", "/_sluice/v1/limits", await user("acme", "ann"));
  const counters = await stage.counters();
  const { nowMs, objects: dumps } = await stage.dump();

  mkdirSync(folder, { recursive: true });
  const objects = dumps.map(({ sql, ...object }) => {
    const file = `${object.binding}-${object.name}.sql`.toLowerCase().replace(/[^\w.-]/g, "-");
    writeFileSync(join(folder, file), sql);
    return { ...object, file };
  });
  const state = { nowMs, policy, objects, ...made, answers, ownLimits, counters };
  writeFileSync(join(folder, "state.json"), `${JSON.stringify(state, null, 2)}\n`);
  console.log(`Recorded ${objects.length} objects in ${folder}. Now run npm run format.`);
} finally {
  upstream.stop();
  await stage.stop();
}
