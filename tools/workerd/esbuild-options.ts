import type { BuildOptions } from "esbuild";

/** How esbuild makes one module for workerd, where wrangler would be too slow or takes no plugin. */
export const WORKER_BUILD = {
  bundle: true,
  format: "esm",
  target: "es2024",
  conditions: ["workerd", "worker", "browser"],
  external: ["cloudflare:*"],
  loader: { ".toml": "text" },
} satisfies BuildOptions;
