/** The most jobs of one tenant that run at once on one upstream. */
export const RUNNERS_PER_UPSTREAM_MAX = 16;
/** How soon a narrowed queue tries one more runner. The wait doubles while that is in vain. */
const WIDEN_MS_MIN = 500;
const WIDEN_MS_MAX = 10_000;
/** How long a refusal pauses the upstream's other queues. Its own pauses for the whole wait. */
const PAUSE_MS_MAX = 250;
const SAMPLES_MIN = 4;
const SAMPLES_MAX = 64;

/** The jobs and queues that are ahead of a new job. */
export interface Ahead {
  readonly onUpstream: number;
  readonly inQueue: number;
  readonly queues: number;
  readonly isOrdered: boolean;
}

/**
 * The pace of one tenant's jobs for one upstream. It narrows to what admission lets run, so that a
 * backlog does not spend runners on being refused. After a restart it is simply learnt again.
 */
export class UpstreamQueue {
  #width = RUNNERS_PER_UPSTREAM_MAX;
  #widenMs = WIDEN_MS_MIN;
  #narrowedAtMs = 0;
  #pausedUntilMs = 0;
  /** The latest jobs that ended while others were waiting. */
  #samples: { endedAtMs: number; runMs: number }[] = [];

  /** When another job may start beside `running`. */
  opensAtMs(running: number): number {
    if (running >= RUNNERS_PER_UPSTREAM_MAX) return Infinity;
    const missing = running + 1 - this.#width;
    return Math.max(
      this.#pausedUntilMs,
      missing > 0 ? this.#narrowedAtMs + missing * this.#widenMs : 0,
    );
  }

  noteDeferral(running: number, pauseMs: number, nowMs: number): void {
    // Refusals that come together are one piece of evidence.
    const wasTrial =
      this.#width < RUNNERS_PER_UPSTREAM_MAX && nowMs - this.#narrowedAtMs >= this.#widenMs;
    if (wasTrial) this.#widenMs = Math.min(2 * this.#widenMs, WIDEN_MS_MAX);
    this.#width = Math.max(1, running);
    this.#narrowedAtMs = nowMs;
    this.#pausedUntilMs = nowMs + Math.min(pauseMs, PAUSE_MS_MAX);
  }

  /** Notes that an attempt has ended, so what held the jobs back may have gone. */
  noteRoom(): void {
    this.#widenMs = WIDEN_MS_MIN;
  }

  noteEnding(runMs: number, hasBacklog: boolean, nowMs: number): void {
    // Without a backlog, the pace is that of the arrivals and says nothing of the drain.
    this.#samples = hasBacklog
      ? [...this.#samples.slice(1 - SAMPLES_MAX), { endedAtMs: nowMs, runMs }]
      : [];
  }

  /** Estimates a new job's wait, if the backlog has been seen to drain. */
  estimateWaitMs(
    { onUpstream, inQueue, queues, isOrdered }: Ahead,
    nowMs: number,
  ): number | undefined {
    const [first] = this.#samples;
    if (!first || this.#samples.length < SAMPLES_MIN) return undefined;
    const intervalMs = (nowMs - (first.endedAtMs - first.runMs)) / this.#samples.length;
    const meanRunMs =
      this.#samples.reduce((sum, { runMs }) => sum + runMs, 0) / this.#samples.length;
    const turns = Math.min(onUpstream, (inQueue + 1) * queues);
    return Math.ceil(Math.max(turns * intervalMs, isOrdered ? inQueue * meanRunMs : 0));
  }
}
