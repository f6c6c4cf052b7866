import fc from "fast-check";

// `SEED=7 RUNS=5000 npx vitest run --project unit` searches further. A failure prints its seed.
fc.configureGlobal({
  seed: Number(process.env.SEED ?? 1),
  numRuns: Number(process.env.RUNS ?? 100),
});
