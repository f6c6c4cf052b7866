import assert from "node:assert/strict";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import { fail, readOptions } from "../../cli/command.ts";
import { temporaryFolder } from "../../tools/scripts/lib/command.ts";
import { captures } from "../support/pages.ts";
import { startUpstream } from "../support/upstream.ts";
import { catchAtWork, liveThrough, READINGS, START_MS } from "./history.ts";
import { ALERTS, answerBadly, POLICY } from "./setting.ts";
import { FIXTURES, startStage, user, WORKER } from "./stage.ts";

const USAGE = `npm run freeze:state -- NAME [--checkout DIR]

Runs a gateway, and records its storage and its answers in test/release/state/NAME.

  --checkout DIR   another release's checkout, installed and built (default: this one)`;

/** Longer than any isolate or object holds counts back from the Monitor. */
const REPORTED_MS = 15_000;

/** Alerts are parked only under a policy without a webhook, and this one needs it to owe some. */
const ALWAYS_EMPTY = ["MONITOR parked_alerts"];

function emptyTables(dumps) {
  const tables = (pattern) =>
    dumps.flatMap(({ binding, sql }) => captures(sql, pattern).map((it) => `${binding} ${it}`));
  const filled = tables(/^INSERT INTO (\w+)/gm);
  return [...new Set(tables(/^CREATE TABLE "?(\w+)/gm))].filter((it) => !filled.includes(it));
}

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
  const counters = await stage.counters();
  // The dump comes before the readings, which would sum the last charges and file the sightings.
  const { objects: atRest } = await stage.dump();
  const answers = {};
  for (const path of READINGS) answers[path] = await stage.read(path);
  const ownLimits = await stage.json("GET", "/_sluice/v1/limits", await user("acme", "ann"));
  const { nowMs, objects: atWork, leasedRequests } = await catchAtWork(stage, upstream);
  const dumps = [...atRest, ...atWork.map((object) => ({ ...object, isAtWork: true }))];
  assert.deepEqual(emptyTables(dumps), ALWAYS_EMPTY, "history.ts must leave a row in each table");

  mkdirSync(folder, { recursive: true });
  const objects = dumps.map(({ sql, ...object }) => {
    const file = `${object.binding}-${object.name}.sql`.toLowerCase().replace(/[^\w.-]/g, "-");
    writeFileSync(join(folder, file), sql);
    return { ...object, file };
  });
  const state = { nowMs, policy, objects, ...made, leasedRequests, answers, ownLimits, counters };
  writeFileSync(join(folder, "state.json"), `${JSON.stringify(state, null, 2)}\n`);
  console.log(`Recorded ${objects.length} objects in ${folder}. Now run npm run format.`);
} finally {
  upstream.stop();
  await stage.stop();
}
