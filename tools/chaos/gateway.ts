import { temporaryFolder } from "../scripts/lib/command.ts";
import { GATEWAY, workerOptionsOf } from "../workerd/bundle.ts";
import { Inspector, totalBytes } from "../workerd/inspector.ts";
import { launchWorkerd, type Workerd } from "../workerd/launch.ts";
import { ORDER_HEADER, type Order } from "./orders.ts";
import { ISOLATES, SECRETS, type Isolate } from "./policy.ts";

const [HOME] = ISOLATES;

interface Running {
  readonly workerd: Workerd;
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
    const { workerd } = await this.#running;
    return byIsolate(async (isolate) => {
      const inspector = (this.#inspectors[isolate] ??= await Inspector.connect(workerd, isolate));
      return totalBytes(await inspector.liveMemory());
    });
  }

  async killAndRestart(policy: object): Promise<void> {
    await (this.#running = this.kill().then(() => this.#start(policy)));
  }

  async kill(): Promise<void> {
    await (await this.#running).workerd.kill();
  }

  async #start(policy: object): Promise<Running> {
    const { script, isInspected, onOutput } = this.#options;
    const objects = Object.entries(this.#workerOptions.durableObjects as Record<string, object>);
    const workerd = await launchWorkerd({
      isInspected,
      onOutput,
      storage: this.#storage,
      workers: ISOLATES.map((name) => ({
        ...this.#workerOptions,
        name,
        modules: [{ type: "ESModule", path: "index.js", contents: script }],
        bindings: { ...SECRETS, POLICY: JSON.stringify(policy) },
        durableObjects: Object.fromEntries(
          objects.map(([binding, object]) => [binding, { ...object, scriptName: HOME }]),
        ),
      })),
    });
    workerd.process.once("exit", (code, signal) => {
      if (workerd.process.killed) return;
      console.error(`workerd ended by itself (${signal ?? code}). See --log.`);
    });
    return { workerd, urls: await byIsolate((name) => workerd.directUrl(name)) };
  }
}
