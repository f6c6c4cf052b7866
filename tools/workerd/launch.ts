import type { ChildProcess } from "node:child_process";
import { subscribe } from "node:diagnostics_channel";
import { once } from "node:events";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { Miniflare } from "miniflare";
import { LOOPBACK } from "../scripts/lib/loopback.ts";

export interface LaunchOptions {
  /** Miniflare's options for each Worker, whose published type does not resolve. The first answers at `url`. */
  readonly workers: readonly object[];
  /** The folder for the Durable Objects' files. Without it, they end with the process. */
  readonly storage?: string;
  /** Opens V8's inspector, which slows the Workers. */
  readonly isInspected?: boolean;
  /** Gets each line that workerd prints. Without it, the output is dropped. */
  readonly onOutput?: (line: string) => void;
}

/** A running workerd process. */
export interface Workerd {
  readonly miniflare: Miniflare;
  readonly process: ChildProcess;
  /** Leads through Miniflare's entry worker, which rewrites encodings and adds the caller's address. */
  readonly url: string;
  /** Leads straight into a Worker, by default the first. */
  directUrl(name?: string): Promise<string>;
  /** Ends the process as a crash would, with SIGKILL. */
  kill(): Promise<void>;
}

// Miniflare does not tell which process it started.
const running = new Set<ChildProcess>();
subscribe("child_process", (message) => {
  const { process: child } = message as { process: ChildProcess };
  child.once("spawn", () => child.spawnargs.includes("serve") && running.add(child));
  child.once("exit", () => running.delete(child));
});
// First of all listeners, since a storage folder cannot be removed while workerd writes to it.
process.prependListener("exit", () => running.forEach((child) => child.kill("SIGKILL")));

let previousLaunch: Promise<unknown> = Promise.resolve();

/** Runs Workers in a new workerd, on loopback. Launches take turns, so that each knows its process. */
export function launchWorkerd(options: LaunchOptions): Promise<Workerd> {
  const launched = previousLaunch.then(() => launch(options));
  previousLaunch = launched.catch(() => {});
  return launched;
}

async function launch(options: LaunchOptions): Promise<Workerd> {
  const { workers, storage, isInspected = false, onOutput } = options;
  const miniflare = new Miniflare({
    ...(isInspected && { inspectorPort: 0 }),
    cf: false,
    host: LOOPBACK,
    durableObjectsPersist: storage,
    workers: workers.map((worker) => ({
      ...worker,
      unsafeDirectSockets: [{ host: LOOPBACK }],
      unsafeInspectorProxy: isInspected,
    })),
    handleRuntimeStdio(...streams: Readable[]) {
      for (const input of streams) {
        if (onOutput) createInterface({ input }).on("line", onOutput);
        else input.resume();
      }
    },
  });
  const { origin } = await miniflare.ready;
  const child = [...running].at(-1);
  if (!child) throw new Error("workerd ended as soon as it had started.");
  return {
    miniflare,
    process: child,
    url: origin,
    directUrl: async (name) => (await miniflare.unsafeGetDirectURL(name)).origin,
    async kill() {
      if (child.kill("SIGKILL")) await once(child, "exit");
      await miniflare.dispose();
    },
  };
}
