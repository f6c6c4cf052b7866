import { unstable_startWorker } from "wrangler";
import { beforeFinish, fail } from "./command.ts";
import { LOOPBACK } from "./loopback.ts";

/**
 * When a client leaves a stream, wrangler's own proxy prints a native stack as an error, and points
 * to its log file on exit. Leaving is normal here, and wrangler has no setting for it.
 */
function hideDisconnectNoise(): void {
  const noise = /kj\/.*: disconnected: |Logs were written to/;
  for (const level of ["error", "warn"] as const) {
    const print = console[level];
    console[level] = (...parts: unknown[]) => {
      if (!noise.test(String(parts[0]))) print(...parts);
    };
  }
}

/** Runs the Worker on wrangler's local server until the process ends, and returns its address. */
export async function startDevServer(port: number): Promise<string> {
  // Miniflare would download sample `request.cf` data, and print a stack trace when offline.
  process.env.CLOUDFLARE_CF_FETCH_ENABLED = "false";
  hideDisconnectNoise();

  const worker = await unstable_startWorker({
    config: "wrangler.toml",
    dev: {
      server: { hostname: LOOPBACK, port },
      // The inspector records every chunk, which stalls a chatty stream for seconds.
      inspector: false,
    },
  });
  // Left running, the bundler sees its files vanish on exit and prints a stack trace.
  beforeFinish(() => worker.dispose());
  worker.raw.on("error", (error: Error | { cause: Error }) => {
    fail(`The gateway stopped: ${(error instanceof Error ? error : error.cause).message}`);
  });

  const url = (await worker.url).origin;
  // The port opens before the Worker is built; a request waits for it.
  await (await fetch(`${url}/_sluice/health`)).arrayBuffer();
  return url;
}
