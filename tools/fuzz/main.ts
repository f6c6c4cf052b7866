// `npm run fuzz`: coverage-guided fuzzing of the gateway's own parsers.
import { writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import * as z from "zod";
import { markdownTable } from "../bench/table.ts";
import { readOptions } from "../scripts/lib/command.ts";
import { formatCount } from "../scripts/lib/format.ts";
import { seededRandom } from "../simulation/random.ts";
import { runCampaign, type Finding } from "./campaign.ts";
import { Coverage } from "./coverage.ts";
import type { Target } from "./target.ts";

const NAMES = ["framing", "units", "request", "usage"] as const;

// The target's name may stand alone, as the first argument.
if (/^\w/.test(process.argv[2] ?? "")) process.argv.splice(2, 0, "--target");
const options = readOptions(
  {
    target: z.enum(NAMES).optional(),
    seconds: z.coerce.number().positive().default(30),
    seed: z.coerce.number().int().nonnegative().default(1),
  },
  `npm run fuzz -- [${NAMES.join("|")}] [--seconds 30] [--seed 1]`,
);

function show(name: string, { kind, detail, input }: Finding): void {
  const folded = input.replace(
    /(.{1,80}?)\1{99,}/gs,
    (run, part: string) => `‹${part} × ${run.length / part.length}›`,
  );
  const file = join(tmpdir(), `sluicegate-fuzz-${name}-${kind.replace(/\W+/g, "-")}`);
  writeFileSync(file, input, "latin1");
  console.log(
    `${name}: ${kind}\n${detail}\nInput: ${JSON.stringify(folded.slice(0, 1000))}\nSaved as ${file}\n`,
  );
}

const coverage = new Coverage();
const rows: string[][] = [];
for (const name of options.target ? [options.target] : NAMES) {
  const { target } = (await import(`./targets/${name}.ts`)) as { target: Target };
  coverage.forget();
  const { cpuSeconds, inputs, kept, seedFeatures, features, findings } = runCampaign(target, {
    coverage,
    random: seededRandom(options.seed),
    durationMs: options.seconds * 1000,
    onFinding: (finding) => show(name, finding),
  });
  rows.push([
    name,
    ...[cpuSeconds, inputs, kept, seedFeatures, features, findings].map(formatCount),
  ]);
  if (findings > 0) process.exitCode = 1;
}
console.log(
  markdownTable(
    ["Target", "CPU seconds", "Inputs", "Kept", "Features of the seeds", "Features", "Findings"],
    rows,
  ),
);
