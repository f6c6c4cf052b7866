import type { BuildOptions } from "esbuild";

/** How esbuild makes one module of the `sluicegate` command and its libraries. */
export const CLI_BUILD = {
  bundle: true,
  format: "esm",
  platform: "node",
  target: "node20",
  packages: "bundle",
  // The `main` of jsonc-parser loads its parts in a way that no bundler can follow.
  mainFields: ["module", "main"],
  // dotenv is CommonJS, and loads Node's modules with `require`, which an ES module lacks.
  banner: {
    js: `import { createRequire as makeRequire } from "node:module";
const require = makeRequire(import.meta.url);`,
  },
} satisfies BuildOptions;
