import { compileFunction } from "node:vm";
import { build } from "esbuild";
import { sabotagePlugins } from "../../chaos/bundle.ts";
import type { Sabotage } from "../../chaos/sabotage.ts";
import { WORKER_BUILD } from "../../workerd/esbuild-options.ts";
import type { Deployment } from "./deployment.ts";

/** What takes the place of the runtime's time and chance in the shipped code. */
export interface Host {
  readonly now: () => number;
  readonly setTimeout: (action: () => void, delayMs?: number) => unknown;
  readonly clearTimeout: (handle: unknown) => void;
  readonly random: () => number;
  readonly randomUUID: () => string;
}

/** Starts a fresh copy of the shipped code, whose one plan has `limits` as a policy writes them. */
export type Deploy = (host: Host, limits: object, isLeasing: boolean) => Deployment;

/** `Promise.withResolvers`, which Node 20 lacks. */
function withResolvers(): object {
  const ends = {};
  const promise = new Promise((resolve, reject) => void Object.assign(ends, { resolve, reject }));
  return { promise, ...ends };
}

/** Bundles the Worker's limiter and the tenant's object, with only their clock and chance replaced. */
export async function bundleShipped(sabotages: readonly Sabotage[] = []): Promise<Deploy> {
  const { outputFiles } = await build({
    entryPoints: ["tools/workers/simulation/index.ts"],
    ...WORKER_BUILD,
    format: "iife",
    globalName: "shipped",
    target: "node20",
    external: [],
    alias: { "cloudflare:workers": "./tools/workers/simulation/cloudflare.ts" },
    define: {
      "Date.now": "host.now",
      setTimeout: "host.setTimeout",
      clearTimeout: "host.clearTimeout",
      "Math.random": "host.random",
      "crypto.randomUUID": "host.randomUUID",
      "Promise.withResolvers": "withResolvers",
    },
    write: false,
    plugins: sabotagePlugins(sabotages),
  });
  const source = `${outputFiles[0]?.text}; return shipped.deploy(limits, isLeasing);`;
  const run = compileFunction(source, ["withResolvers", "host", "limits", "isLeasing"]);
  return run.bind(undefined, withResolvers) as Deploy;
}
