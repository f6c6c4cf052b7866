import type { ChildProcess } from "node:child_process";
import { subscribe } from "node:diagnostics_channel";
import { once } from "node:events";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { Miniflare } from "miniflare";
import { GATEWAY, workerOptionsOf } from "../bench/harness/bundle.ts";
import { Inspector } from "../bench/harness/inspector.ts";
import { temporaryFolder } from "../scripts/lib/command.ts";
import { LOOPBACK } from "../scripts/lib/loopback.ts";
import { ORDER_HEADER, type Order } from "./orders.ts";
import { ISOLATES, SECRETS, type Isolate } from "./policy.ts";

const [HOME] = ISOLATES;

// Miniflare does not tell which process it started.
let latestChild: ChildProcess | undefined;
subscribe("child_process", (message) => {
  const { process: child } = message as { process: ChildProcess };
  child.once("spawn", () => child.spawnargs.includes("serve") && (latestChild = child));
});
// Before the storage is removed, which cannot be done while workerd writes to it.
process.prependListener("exit", () => latestChild?.kill("SIGKILL"));

interface Running {
  readonly miniflare: Miniflare;
  readonly workerd: ChildProcess | undefined;
  readonly urls: Readonly<Record<Isolate, string>>;
}

export interface GatewayOptions {
  readonly script: string;
  readonly isInspected: boolean;
  readonly onOutput: (line: string) => void;
}

async function byIsolate<Value>(
  valueOf: (isolate: Isolate) => Promise<Value>,
): Promise<Record<Isolate, Value>> {
  const entries = ISOLATES.map(async (isolate) => [isolate, await valueOf(isolate)]);
  return Object.fromEntries(await Promise.all(entries)) as Record<Isolate, Value>;
}

/** The Worker in several isolates of one workerd, on storage that outlives each process. */
export class Gateway {
  readonly #options: GatewayOptions;
  readonly #workerOptions = workerOptionsOf(GATEWAY);
  readonly #storage = temporaryFolder();
  #running: Promise<Running>;
  readonly #inspectors: Partial<Record<Isolate, Inspector>> = {};
  #turn = 0;

  constructor(policy: object, options: GatewayOptions) {
    this.#options = options;
    this.#running = this.#start(policy);
  }

  /** They take turns, so one caller's requests meet all of them. */
  nextIsolate(): Isolate {
    return ISOLATES[this.#turn++ % ISOLATES.length] as Isolate;
  }

  /** Leads straight into the Worker, once there is one. It changes with each restart. */
  async url(isolate: Isolate = this.nextIsolate()): Promise<string> {
    return (await this.#running).urls[isolate];
  }

  /** A fault must be ordered in the isolate that has the objects. */
  async order<Answer>(order: Order, isolate: Isolate = HOME): Promise<Answer> {
    const headers = { [ORDER_HEADER]: JSON.stringify(order) };
    const response = await fetch(await this.url(isolate), { headers });
    return response.json() as Promise<Answer>;
  }

  /** Each isolate's heap and buffers, after a full collection. */
  async liveBytes(): Promise<Record<Isolate, number>> {
    const { miniflare } = await this.#running;
    return byIsolate(async (isolate) => {
      const address = new URL(isolate, await miniflare.getInspectorURL());
      const inspector = (this.#inspectors[isolate] ??= await Inspector.connect(address));
      const { heapBytes, bufferBytes } = await inspector.liveMemory();
      return heapBytes + bufferBytes;
    });
  }

  async killAndRestart(policy: object): Promise<void> {
    await (this.#running = this.kill().then(() => this.#start(policy)));
  }

  async kill(): Promise<void> {
    const { miniflare, workerd } = await this.#running;
    if (workerd?.kill("SIGKILL")) await once(workerd, "exit");
    await miniflare.dispose();
  }

  async #start(policy: object): Promise<Running> {
    const { script, isInspected, onOutput } = this.#options;
    const objects = Object.entries(this.#workerOptions.durableObjects as Record<string, object>);
    const miniflare = new Miniflare({
      ...(isInspected && { inspectorPort: 0 }),
      cf: false,
      host: LOOPBACK,
      durableObjectsPersist: this.#storage,
      workers: ISOLATES.map((name) => ({
        ...this.#workerOptions,
        name,
        modules: [{ type: "ESModule", path: "index.js", contents: script }],
        bindings: { ...SECRETS, POLICY: JSON.stringify(policy) },
        durableObjects: Object.fromEntries(
          objects.map(([binding, object]) => [binding, { ...object, scriptName: HOME }]),
        ),
        unsafeDirectSockets: [{ host: LOOPBACK }],
        unsafeInspectorProxy: isInspected,
      })),
      handleRuntimeStdio(...streams: Readable[]) {
        for (const input of streams) createInterface({ input }).on("line", onOutput);
      },
    });
    const urls = await byIsolate(async (name) => (await miniflare.unsafeGetDirectURL(name)).origin);
    const workerd = latestChild;
    workerd?.once("exit", (code, signal) => {
      if (!workerd.killed) console.error(`workerd ended by itself (${signal ?? code}). See --log.`);
    });
    return { miniflare, workerd, urls };
  }
}
