import { once } from "node:events";
import type { Profiler } from "node:inspector";
import { WebSocket } from "ws";
import type { Workerd } from "./launch.ts";

const SAMPLING_INTERVAL_US = 500;

interface Reply {
  id?: number;
  result?: unknown;
  error?: { message: string };
}

export interface Memory {
  readonly heapBytes: number;
  /** Array buffers and external strings, which lie outside the heap. */
  readonly bufferBytes: number;
}

export const totalBytes = ({ heapBytes, bufferBytes }: Memory): number => heapBytes + bufferBytes;

/** A connection to the V8 inspector of one Worker's isolate. */
export class Inspector {
  readonly #socket: WebSocket;
  readonly #waiting = new Map<number | undefined, (reply: Reply) => void>();

  static async connect({ miniflare }: Workerd, worker: string): Promise<Inspector> {
    const address = new URL(worker, await miniflare.getInspectorURL());
    const socket = new WebSocket(address, { origin: "http://localhost", maxPayload: 0 });
    await once(socket, "open");
    return new Inspector(socket);
  }

  private constructor(socket: WebSocket) {
    this.#socket = socket;
    socket.on("message", (data: Buffer) => {
      const reply = JSON.parse(data.toString()) as Reply;
      this.#waiting.get(reply.id)?.(reply);
    });
  }

  async profile(work: () => Promise<unknown>): Promise<Profiler.Profile> {
    await this.#ask("Profiler.enable");
    await this.#ask("Profiler.setSamplingInterval", { interval: SAMPLING_INTERVAL_US });
    await this.#ask("Profiler.start");
    await work();
    return (await this.#ask<Profiler.StopReturnType>("Profiler.stop")).profile;
  }

  /** What is left after a full collection. */
  async liveMemory(): Promise<Memory> {
    // A snapshot begins with a collection. workerd never answers `collectGarbage`.
    await this.#ask("HeapProfiler.takeHeapSnapshot");
    return this.usedMemory();
  }

  /** What is in use now, garbage included. */
  async usedMemory(): Promise<Memory> {
    const usage = await this.#ask<{ usedSize: number; backingStorageSize: number }>(
      "Runtime.getHeapUsage",
    );
    return { heapBytes: usage.usedSize, bufferBytes: usage.backingStorageSize };
  }

  #ask<Result>(method: string, params: object = {}): Promise<Result> {
    return new Promise((resolve, reject) => {
      const id = this.#waiting.size + 1;
      this.#waiting.set(id, ({ result, error }) =>
        error ? reject(new Error(`${method}: ${error.message}`)) : resolve(result as Result),
      );
      this.#socket.send(JSON.stringify({ id, method, params }));
    });
  }
}
