export const PARKED_CALLS_MAX = 512;

/** Says that a call is to wait for the leases in some partitions. */
export interface Blocked {
  readonly kind: "blocked";
  readonly keys: readonly string[];
}

interface Parked {
  keys: readonly string[];
  readonly sinceMs: number;
  /** Decides again, and answers the call unless it is still blocked. */
  readonly retry: (mayWait: boolean) => Blocked | undefined;
}

function isBlocked(answer: { readonly kind: string }): answer is Blocked {
  return answer.kind === "blocked";
}

/** The calls that would be refused while leases are out. They wait for those, and are decided on exact books. */
export class ParkedCalls {
  readonly #now: () => number;
  readonly #waitMsMax: number;
  readonly #onParked: () => void;
  readonly #calls = new Set<Parked>();
  #isRetrying = false;

  constructor(now: () => number, waitMsMax: number, onParked: () => void) {
    this.#now = now;
    this.#waitMsMax = waitMsMax;
    this.#onParked = onParked;
  }

  awaits(key: string): boolean {
    for (const { keys } of this.#calls) if (keys.includes(key)) return true;
    return false;
  }

  /** Runs `decide` until it answers. It must answer when it may not wait: after too long, or behind too many. */
  run<Answer extends { readonly kind: string }>(
    decide: (mayWait: boolean) => Answer | Blocked,
  ): Answer | Promise<Answer> {
    const first = decide(this.#calls.size < PARKED_CALLS_MAX);
    if (!isBlocked(first)) return first;
    return new Promise((resolve, reject) => {
      const retry = (mayWait: boolean): Blocked | undefined => {
        try {
          const answer = decide(mayWait);
          if (isBlocked(answer)) return answer;
          resolve(answer);
        } catch (error) {
          reject(error);
        }
        return undefined;
      };
      this.#calls.add({ keys: first.keys, sinceMs: this.#now(), retry });
      this.#onParked();
    });
  }

  /** Decides again, oldest first. A call behind one that still waits for the same partition is not tried. */
  retry(): void {
    if (this.#isRetrying || this.#calls.size === 0) return;
    this.#isRetrying = true;
    const awaited = new Set<string>();
    for (const call of this.#calls) {
      const mayWait = Math.abs(this.#now() - call.sinceMs) < this.#waitMsMax;
      if (mayWait && call.keys.some((key) => awaited.has(key))) continue;
      const blocked = call.retry(mayWait);
      if (blocked) for (const key of (call.keys = blocked.keys)) awaited.add(key);
      else this.#calls.delete(call);
    }
    this.#isRetrying = false;
  }
}
