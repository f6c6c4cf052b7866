// `npm run fuzz`: fast-check feeds the gateway's own parsers with edits of valid inputs.
import { writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createContext, Script } from "node:vm";
import fc from "fast-check";
import * as z from "zod";
import { readOptions } from "../scripts/lib/command.ts";
import { formatCount } from "../scripts/lib/format.ts";
import { mutants, sweep } from "./inputs.ts";
import type { Target } from "./target.ts";

const NAMES = ["framing", "units", "request", "usage"] as const;
/** Linear work on the largest input takes a fraction of this. */
const INPUT_MS_MAX = 5000;

const options = readOptions(
  {
    target: z.enum(NAMES).optional(),
    seconds: z.coerce.number().positive().default(30),
    seed: z.coerce.number().int().nonnegative().default(1),
  },
  `npm run fuzz -- [${NAMES.join("|")}] [--seconds 30] [--seed 1]`,
  { operand: "target" },
);

// Only a script's timeout can stop a loop that never ends.
const sandbox = createContext({});
const script = new Script("check()");

function report(name: string, input: string, error: unknown): void {
  const folded = input.replace(
    /(.{1,80}?)\1{99,}/gs,
    (run, part: string) => `‹${part} × ${run.length / part.length}›`,
  );
  const file = join(tmpdir(), `sluicegate-fuzz-${name}`);
  writeFileSync(file, input, "latin1");
  console.log(
    `${name} fails on ${JSON.stringify(folded.slice(0, 1000))}, saved as ${file}\n`,
    error,
  );
}

for (const name of options.target ? [options.target] : NAMES) {
  const { target } = (await import(`./targets/${name}.ts`)) as { target: Target };
  const property = fc.property(mutants(target), (input) => {
    sandbox.check = (): void => target.check(Buffer.from(input, "latin1"));
    script.runInContext(sandbox, { timeout: INPUT_MS_MAX });
  });
  const { counterexample, errorInstance, numRuns } = fc.check(property, {
    examples: sweep(target).map((input): [string] => [input]),
    seed: options.seed,
    numRuns: Infinity,
    interruptAfterTimeLimit: options.seconds * 1000,
  });
  if (counterexample) {
    report(name, counterexample[0], errorInstance);
    process.exitCode = 1;
  } else {
    console.log(`${name}: ${formatCount(numRuns)} inputs, and none failed`);
  }
}
