import { createServer } from "node:http";
import { listenOnLoopback } from "../scripts/lib/loopback.ts";

export const UPSTREAM_BODY = '{"ok":true}';

export interface BenchUpstream {
  url: string;
  /** How many requests for `path` have arrived so far. */
  seen(path: string): number;
}

/** The cheapest upstream there is, so that the figures are the gateway's. */
export async function startBenchUpstream(): Promise<BenchUpstream> {
  const counts = new Map<string | undefined, number>();
  const server = createServer(({ url }, response) => {
    counts.set(url, (counts.get(url) ?? 0) + 1);
    response.setHeader("content-type", "application/json").end(UPSTREAM_BODY);
  });
  // A connection that closed between two rounds could meet the next request as it leaves.
  server.keepAliveTimeout = 0;
  return { url: await listenOnLoopback(server, 0), seen: (path) => counts.get(path) ?? 0 };
}
