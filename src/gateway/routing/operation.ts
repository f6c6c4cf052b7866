import type { Caller } from "../../auth/caller.ts";
import type { RequestMatch } from "../../core/limits/descriptor.ts";
import type { Route } from "../../policy/policy.ts";
import type { Described } from "./describe.ts";
import type { QueueOptions } from "./queue-options.ts";

/** What is to be admitted. An HTTP request, a job and `gate.acquire` each build one. */
export interface Operation {
  /**
   * - `request`: an HTTP request that goes to an upstream now.
   * - `job-submit`: one that is stored as a job. It pays its `requests` limits only.
   * - `job-run`: an attempt at that job. It pays the rest, and has retries of its own.
   * - `cache-hit`: a request that the cache answers. It meets no upstream, and uses no tokens or money.
   * - `work`: work that the app does itself, under `gate.acquire`.
   * - `forward-auth`: a request that another proxy will send. It pays its `requests` limits only.
   */
  readonly mode: "forward-auth" | "request" | "job-submit" | "job-run" | "cache-hit" | "work";
  readonly route: Route;
  /** Who pays. Nobody does on a public route without an anonymous plan. */
  readonly caller: Caller | undefined;
  readonly description: Described;
  readonly match: RequestMatch;
  readonly ip: string | undefined;
  readonly queue: QueueOptions;
  /** Whether it may follow long computing, by the app or on a large body. The clock stands still between I/O. */
  readonly isClockStale?: boolean;
  /** How many attempts the earlier runs of a job have made. */
  readonly earlierJobAttempts?: number;
}
