import type { ChildProcess } from "node:child_process";
import { subscribe } from "node:diagnostics_channel";
import { existsSync, readFileSync } from "node:fs";
import type { Readable } from "node:stream";
import { Miniflare } from "miniflare";
import { temporaryFolder } from "../../scripts/lib/command.ts";
import { LOOPBACK } from "../../scripts/lib/loopback.ts";
import { bundle, workerOptionsOf, type Program } from "./bundle.ts";
import { Inspector } from "./inspector.ts";

const WORKER_NAME = "measured";

// Each workerd and each temporary folder has a listener, which cleans up at exit.
process.setMaxListeners(0);

/** One Worker and its objects, in a workerd of their own. */
export interface Runtime extends AsyncDisposable {
  /** Leads straight into the Worker, past the routing that Miniflare puts in front. */
  readonly url: string;
  /** The CPU time of workerd's main thread so far. Not a number outside Linux. */
  cpuMs(): number;
  inspect(): Promise<Inspector>;
}

// Miniflare does not tell which process it started.
const children: ChildProcess[] = [];
subscribe("child_process", (message) => {
  children.push((message as { process: ChildProcess }).process);
});

function cpuMsOf(pid: number | undefined): number {
  const path = `/proc/${pid}/schedstat`;
  return existsSync(path) ? Number.parseInt(readFileSync(path, "utf8")) / 1e6 : NaN;
}

/** Storage is on disk. The inspector is off unless asked for, since it slows the Worker. */
export async function startRuntime(
  program: Program,
  vars: Record<string, string>,
  { isInspected = false } = {},
): Promise<Runtime> {
  const miniflare = new Miniflare({
    ...workerOptionsOf(program),
    ...bundle(program),
    ...(isInspected && { inspectorPort: 0, unsafeInspectorProxy: true }),
    name: WORKER_NAME,
    bindings: vars,
    cf: false,
    host: LOOPBACK,
    durableObjectsPersist: temporaryFolder(),
    unsafeDirectSockets: [{ host: LOOPBACK }],
    // The Worker pays for writing its log; nobody needs to read it.
    handleRuntimeStdio(...streams: Readable[]) {
      for (const stream of streams) stream.resume();
    },
  });
  const { origin } = await miniflare.unsafeGetDirectURL();
  const pid = children.findLast(({ spawnargs }) => spawnargs.includes("serve"))?.pid;
  return {
    url: origin,
    cpuMs: () => cpuMsOf(pid),
    inspect: async () => Inspector.connect(new URL(WORKER_NAME, await miniflare.getInspectorURL())),
    [Symbol.asyncDispose]: () => miniflare.dispose(),
  };
}
