import type { Random } from "../simulation/random.ts";
import type { Coverage } from "./coverage.ts";
import { Mutator, toLatin1 } from "./mutator.ts";
import type { Target } from "./target.ts";
import { shrink, tryInput, type Fault } from "./trial.ts";

const KEPT_BYTES_MAX = 2048;
const STRETCH_SHARE = 0.001;
/** Reading the counters costs more than an input, so most batches get one reading for all. */
const BATCH_INPUTS = 50;
const CLOSE_LOOK_SHARE = 0.03;

export interface Finding extends Fault {
  readonly input: string;
}

export interface Campaign {
  /** Less than the duration, on a busy machine. */
  readonly cpuSeconds: number;
  readonly inputs: number;
  /** Those that reached something new, and the seeds. */
  readonly kept: number;
  readonly seedFeatures: number;
  readonly features: number;
  readonly findings: number;
}

export interface Terms {
  readonly coverage: Coverage;
  readonly random: Random;
  readonly durationMs: number;
  /** Called once for each kind of fault. */
  readonly onFinding: (finding: Finding) => void;
}

/** Sweeps the seeds, and then mutates the inputs that have reached something new, until the time is up. */
export function runCampaign(
  target: Target,
  { coverage, random, durationMs, onFinding }: Terms,
): Campaign {
  const mutator = new Mutator(target, random);
  const seeds = target.seeds.map(toLatin1);
  const corpus = [...seeds];
  const kindsFound = new Set<string>();

  function passes(input: string): boolean {
    const fault = tryInput(target, input);
    if (fault && !kindsFound.has(fault.kind)) {
      kindsFound.add(fault.kind);
      const smallest = shrink(target, input, fault);
      onFinding({ ...(tryInput(target, smallest) ?? fault), input: smallest });
    }
    return !fault;
  }

  function reachesNews(input: string): boolean {
    passes(input);
    return coverage.takeIsNew();
  }

  function* generate(): Generator<string, never> {
    for (const seed of seeds) yield* mutator.sweep(seed);
    for (;;) {
      const mutant = mutator.mutate(corpus);
      yield random() < STRETCH_SHARE ? mutator.stretch(mutant) : mutant;
    }
  }

  corpus.forEach(reachesNews);
  const seedFeatures = coverage.features;
  const before = process.cpuUsage();
  const endMs = performance.now() + durationMs;
  const source = generate();
  let inputs = 0;
  for (; performance.now() < endMs; inputs += BATCH_INPUTS) {
    const batch = Array.from({ length: BATCH_INPUTS }, () => source.next().value);
    const candidates = batch.filter((input) => passes(input) && input.length <= KEPT_BYTES_MAX);
    if (coverage.takeHasNewBlock() || random() < CLOSE_LOOK_SHARE)
      corpus.push(...candidates.filter(reachesNews));
  }
  const { features } = coverage;
  const cpuSeconds = process.cpuUsage(before).user / 1e6;
  return {
    cpuSeconds,
    inputs,
    kept: corpus.length,
    seedFeatures,
    features,
    findings: kindsFound.size,
  };
}
