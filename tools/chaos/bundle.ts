import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { build, type Plugin } from "esbuild";
import { WORKER_BUILD } from "../workerd/esbuild-options.ts";
import { groupBy } from "./checks/findings.ts";
import { sabotaged, type Sabotage } from "./sabotage.ts";

function sabotaging(file: string, sabotages: readonly Sabotage[]): Plugin {
  const contents = sabotages.reduce(sabotaged, readFileSync(file, "utf8"));
  let isApplied = false;
  return {
    name: `sabotage of ${file}`,
    setup(bundler) {
      bundler.onLoad({ filter: /\.ts$/ }, ({ path }) => {
        if (path !== resolve(file)) return undefined;
        isApplied = true;
        return { contents, loader: "ts" };
      });
      bundler.onEnd(() =>
        isApplied ? null : { errors: [{ text: `${file} is not part of the Worker` }] },
      );
    },
  };
}

/** The esbuild plugins that make the sabotages' edits. */
export function sabotagePlugins(sabotages: readonly Sabotage[]): Plugin[] {
  return [...groupBy(sabotages, ({ file }) => file)].map((edits) => sabotaging(...edits));
}

/** The Worker with its fault hooks, as one module. Wrangler takes no plugin, so this is esbuild alone. */
export async function bundleWorker(sabotages: readonly Sabotage[]): Promise<string> {
  const { outputFiles } = await build({
    entryPoints: ["tools/workers/chaos/index.ts"],
    ...WORKER_BUILD,
    write: false,
    plugins: sabotagePlugins(sabotages),
  });
  return outputFiles.map(({ text }) => text).join("");
}
