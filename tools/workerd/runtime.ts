import { existsSync, readFileSync, statfsSync } from "node:fs";
import { temporaryFolder } from "../scripts/lib/command.ts";
import { bundle, workerOptionsOf, type Program } from "./bundle.ts";
import { Inspector } from "./inspector.ts";
import { launchWorkerd } from "./launch.ts";

const WORKER_NAME = "measured";
const SHARED_MEMORY = "/dev/shm";
const TMPFS_TYPE = 0x01021994;

/** A memory-backed folder for the objects' storage, so that no figure is the disk's. Only Linux has it. */
export const MEMORY_FOLDER =
  existsSync(SHARED_MEMORY) && statfsSync(SHARED_MEMORY).type === TMPFS_TYPE
    ? SHARED_MEMORY
    : undefined;

// Each workerd and each temporary folder has a listener, which cleans up at exit.
process.setMaxListeners(0);

/** One Worker and its objects, which share an isolate in a workerd of their own. */
export interface Runtime extends AsyncDisposable {
  /** Leads straight into the Worker, past the routing that Miniflare puts in front. */
  readonly url: string;
  /** The CPU time of workerd's main thread so far. Not a number outside Linux. */
  cpuMs(): number;
  inspect(): Promise<Inspector>;
}

export function cpuMsOf(pid: number | undefined): number {
  const path = `/proc/${pid}/schedstat`;
  return existsSync(path) ? Number.parseInt(readFileSync(path, "utf8")) / 1e6 : NaN;
}

/** Runs a program as a deploy would bundle it. It never reloads. */
export async function startRuntime(
  program: Program,
  vars: Record<string, string>,
  { isInspected = false } = {},
): Promise<Runtime> {
  const workerd = await launchWorkerd({
    workers: [
      { ...workerOptionsOf(program), ...bundle(program), name: WORKER_NAME, bindings: vars },
    ],
    storage: temporaryFolder(MEMORY_FOLDER),
    isInspected,
  });
  return {
    url: await workerd.directUrl(),
    cpuMs: () => cpuMsOf(workerd.process.pid),
    inspect: () => Inspector.connect(workerd, WORKER_NAME),
    [Symbol.asyncDispose]: () => workerd.kill(),
  };
}
