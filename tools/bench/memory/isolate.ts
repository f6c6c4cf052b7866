import { GATEWAY } from "../../workerd/bundle.ts";
import { totalBytes } from "../../workerd/inspector.ts";
import { startRuntime } from "../../workerd/runtime.ts";

/** The shipped Worker and its objects, which share one isolate on local workerd. */
export interface Isolate {
  readonly url: string;
  /** The heap and the buffers outside it, garbage included. */
  usedBytes(): Promise<number>;
  /** The same after a full collection. */
  liveBytes(): Promise<number>;
  stop(): PromiseLike<void>;
}

export async function startIsolate(vars: Record<string, string>): Promise<Isolate> {
  const runtime = await startRuntime(GATEWAY, vars, { isInspected: true });
  const inspector = await runtime.inspect();
  return {
    url: runtime.url,
    usedBytes: () => inspector.usedMemory().then(totalBytes),
    liveBytes: () => inspector.liveMemory().then(totalBytes),
    stop: () => runtime[Symbol.asyncDispose](),
  };
}
