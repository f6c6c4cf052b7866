import { EventEmitter, once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import { listenOnLoopback } from "../../scripts/lib/loopback.ts";

const CALL_WAIT_MS_MAX = 60_000;

export interface HeldUpstream {
  url: string;
  /** Answers `count` calls, oldest first, and resolves when the call that follows each has come. */
  release(count: number): Promise<void>;
}

/** An upstream that answers only when told to, so that a backlog keeps its size. */
export async function startHeldUpstream(): Promise<HeldUpstream> {
  const held: ServerResponse[] = [];
  const arrivals = new EventEmitter();
  const server = createServer((_request, response) => {
    held.push(response);
    arrivals.emit("call");
  });
  server.keepAliveTimeout = 0;
  const nextCall = (): Promise<unknown> =>
    once(arrivals, "call", { signal: AbortSignal.timeout(CALL_WAIT_MS_MAX) });

  async function release(count: number): Promise<void> {
    const running = held.length;
    for (let answered = 0; answered < count; answered++) {
      while (held.length === 0) await nextCall();
      held.shift()?.end("done");
    }
    while (held.length < running) await nextCall();
  }

  return { url: await listenOnLoopback(server, 0), release };
}
