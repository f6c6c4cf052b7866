import { availableParallelism } from "node:os";
import { cloudflareTest } from "@cloudflare/vitest-pool-workers";
import { defineConfig, type Plugin } from "vitest/config";

// Miniflare would otherwise try to download sample `request.cf` data.
process.env.CLOUDFLARE_CF_FETCH_ENABLED = "false";
process.env.WRANGLER_LOG = "warn";

// As in tsconfig.json, the package's own name means its source.
const resolve = {
  alias: [
    { find: /^sluicegate$/, replacement: `${import.meta.dirname}/src/sluicegate.ts` },
    { find: "sluicegate/client", replacement: `${import.meta.dirname}/src/client/index.ts` },
    { find: "sluicegate/console", replacement: `${import.meta.dirname}/dist/console.ts` },
  ],
};

const endToEnd = {
  globalSetup: "test/support/bundle.ts",
  testTimeout: 60_000,
  hookTimeout: 60_000,
  // They run on real clocks, which a busy CI machine can upset. The reporter marks a retry.
  retry: process.env.CI ? 1 : 0,
};

const project = (name: string, settings: object, plugins: Plugin[] = []) => ({
  resolve,
  plugins,
  // Loading the source and the SDKs anew for each file would take a quarter of the run.
  test: { name, include: [`test/${name}/**/*.test.ts`], isolate: false, ...settings },
});

export default defineConfig({
  test: {
    // The end-to-end tests mostly wait, so even two cores can run several files.
    maxWorkers: Math.max(5, availableParallelism() - 1),
    silent: "passed-only",
    projects: [
      project("unit", { setupFiles: "test/unit/support/seed.ts", testTimeout: 60_000 }),
      project("simulation", { testTimeout: 60_000 }),
      project(
        "workers",
        {
          include: ["test/workers/all.ts"],
          globalSetup: "test/support/quiet-runtime.ts",
          testTimeout: 30_000,
        },
        [
          cloudflareTest({
            main: "test/workers/worker.ts",
            wrangler: { configPath: "wrangler.toml" },
          }),
        ],
      ),
      project("e2e", endToEnd),
      project("release", { testTimeout: 120_000, hookTimeout: 120_000 }),
      // These read what wrangler prints, of which "warn" would hide the most.
      project("slow", { ...endToEnd, env: { WRANGLER_LOG: "log" } }),
    ],
  },
});
