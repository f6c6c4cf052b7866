// `npm run fuzz`: coverage-guided fuzzing of the gateway's own parsers, by Jazzer.js and libFuzzer.
import { spawnSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve, sep } from "node:path";
import * as z from "zod";
import { readOptions, temporaryFolder } from "../scripts/lib/command.ts";
import { dictionary, startingInputs } from "./corpus.ts";
import type { Target } from "./target.ts";

const NAMES = ["framing", "units", "request", "usage"] as const;
const JAZZER = "node_modules/@jazzer.js/core/dist/cli.js";
/** Linear work on the largest input takes a fraction of this, even with every branch counted. */
const INPUT_MS_MAX = 10_000;

const options = readOptions(
  {
    target: z.enum(NAMES).optional(),
    seconds: z.coerce.number().int().positive().default(60),
    seed: z.coerce.number().int().positive().default(1),
  },
  `npm run fuzz -- [${NAMES.join("|")}] [--seconds 60] [--seed 1]`,
  { operand: "target" },
);

/** Fuzzes one target until its time is up or an input fails. Returns whether none did. */
async function fuzz(name: string): Promise<boolean> {
  const source = new URL(`targets/${name}.ts`, import.meta.url).href;
  const { target } = (await import(source)) as { target: Target };
  const folder = temporaryFolder();
  const entry = join(folder, "entry.mjs");
  const corpus = join(folder, "corpus");
  const words = join(folder, "words.dict");

  // Jazzer.js takes only a JavaScript file as its entry.
  const imported = `import { target } from ${JSON.stringify(source)};`;
  writeFileSync(entry, `${imported} export const fuzz = (input) => target.check(input);`);
  writeFileSync(words, dictionary(target));
  mkdirSync(corpus);
  startingInputs(target).forEach((input, at) => writeFileSync(join(corpus, String(at)), input));

  const jazzer = [
    "--sync",
    `--timeout=${INPUT_MS_MAX}`,
    `--includes=${resolve("src")}${sep}`,
    "--disableBugDetectors=.*",
  ];
  const libFuzzer = [
    `-max_total_time=${options.seconds}`,
    `-seed=${options.seed}`,
    `-dict=${words}`,
    `-artifact_prefix=${join(tmpdir(), `sluicegate-fuzz-${name}-`)}`,
    "-verbosity=0",
    "-print_final_stats=1",
  ];
  const command = ["--import", "tsx", JAZZER, entry, corpus, ...jazzer, "--", ...libFuzzer];
  return spawnSync(process.execPath, command, { stdio: "inherit" }).status === 0;
}

for (const name of options.target ? [options.target] : NAMES) {
  console.log(`\n## ${name}`);
  if (!(await fuzz(name))) process.exitCode = 1;
}
