import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync } from "node:fs";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { Miniflare } from "miniflare";
import { unstable_getMiniflareWorkerOptions } from "wrangler";
import { WebSocket } from "ws";
import * as z from "zod";
import { temporaryFolder } from "../../scripts/lib/command.ts";
import { LOOPBACK } from "../../scripts/lib/loopback.ts";

process.env.WRANGLER_LOG = "error";

const replySchema = z.object({ id: z.number().optional(), result: z.unknown().optional() });
const usageSchema = z.object({ usedSize: z.number(), backingStorageSize: z.number() });

/** The shipped Worker and its objects, which share one isolate on local workerd. */
export interface Isolate {
  readonly url: string;
  /** The heap and the buffers outside it, garbage included. */
  usedBytes(): Promise<number>;
  /** The same after a full collection. */
  liveBytes(): Promise<number>;
  stop(): Promise<void>;
}

/** Bundles the Worker as a deploy would, and returns the folder. */
export function bundleGateway(): string {
  const folder = temporaryFolder();
  const wrangler = "node_modules/wrangler/bin/wrangler.js";
  execFileSync(process.execPath, [wrangler, "deploy", "--dry-run", "--outdir", folder]);
  return folder;
}

async function connectInspector(address: URL): Promise<(method: string) => Promise<unknown>> {
  const socket = new WebSocket(new URL("/gateway", address), { origin: "http://localhost" });
  const waiting = new Map<number | undefined, (result: unknown) => void>();
  socket.on("message", (data: Buffer) => {
    const { id, result } = replySchema.parse(JSON.parse(data.toString()));
    waiting.get(id)?.(result);
  });
  await once(socket, "open");
  return (method) =>
    new Promise((resolve) => {
      waiting.set(waiting.size + 1, resolve);
      socket.send(JSON.stringify({ id: waiting.size, method }));
    });
}

export async function startIsolate(folder: string, vars: Record<string, string>): Promise<Isolate> {
  const texts = readdirSync(folder).filter((name) => name.endsWith(".toml"));
  const miniflare = new Miniflare({
    ...unstable_getMiniflareWorkerOptions("wrangler.toml").workerOptions,
    name: "gateway",
    modulesRoot: folder,
    modules: [
      { type: "ESModule", path: join(folder, "index.js") },
      ...texts.map((name) => ({ type: "Text" as const, path: join(folder, name) })),
    ],
    bindings: vars,
    cf: false,
    host: LOOPBACK,
    inspectorPort: 0,
    unsafeInspectorProxy: true,
    durableObjectsPersist: mkdtempSync(join(folder, "state-")),
    unsafeDirectSockets: [{ host: LOOPBACK }],
    handleRuntimeStdio(...streams: Readable[]) {
      for (const stream of streams) stream.resume();
    },
  });
  const url = (await miniflare.unsafeGetDirectURL()).origin;
  const ask = await connectInspector(await miniflare.getInspectorURL());

  async function usedBytes(): Promise<number> {
    const { usedSize, backingStorageSize } = usageSchema.parse(await ask("Runtime.getHeapUsage"));
    return usedSize + backingStorageSize;
  }

  async function liveBytes(): Promise<number> {
    const collected = ask("HeapProfiler.collectGarbage").then(() => true);
    // workerd runs the collection only when the isolate next has work.
    const nudge = (): Promise<false> => fetch(url, { method: "HEAD" }).then(() => false);
    while (!(await Promise.race([collected, nudge()])));
    return usedBytes();
  }

  return { url, usedBytes, liveBytes, stop: () => miniflare.dispose() };
}
