import type { Admit, Deployment, Outcome } from "./deployment.ts";
import { Network } from "./network.ts";
import { Process, type Runtime } from "./runtime.ts";

const SKEW_MS_MAX = 5000;

export interface Faults {
  /** The share of calls to the object that are lost or held up. */
  readonly lossShare: number;
  /** How far an isolate's clock can be behind when a request arrives. */
  readonly staleMs: number;
  /** The share of the isolates that die during a run, rounded up. */
  readonly deathShare: number;
  /** Whether the object restarts once. */
  readonly hasRestart: boolean;
}

export const ALL_FAULTS: Faults = {
  lossShare: 0.01,
  staleMs: 100,
  deathShare: 0.1,
  hasRestart: true,
};

/** What became of one request, by the true time. */
export interface Request {
  readonly sentAtMs: number;
  /** How long it would stay in flight. */
  readonly durationMs: number;
  outcome: Outcome["kind"];
  /** Whether its isolate decided it alone. */
  isLocal: boolean;
  decidedAtMs: number;
  answeredAtMs: number;
  endedAtMs: number;
  waitMs?: number;
}

interface Isolate {
  readonly process: Process;
  readonly admit: Admit;
}

/** Some isolates of the shipped limiter, one tenant's object, and a record of their requests. */
export class Fleet {
  readonly network: Network;
  readonly requests: Request[] = [];
  readonly #runtime: Runtime;
  readonly #deployment: Deployment;
  readonly #staleMs: number;
  readonly #isolates: Isolate[];

  constructor(runtime: Runtime, deployment: Deployment, size: number, faults: Faults) {
    this.network = new Network(runtime, deployment, faults.lossShare);
    this.#runtime = runtime;
    this.#deployment = deployment;
    this.#staleMs = faults.staleMs;
    this.#isolates = Array.from({ length: size }, () => this.#startIsolate());
  }

  anyIsolate(): number {
    return Math.floor(this.#runtime.random() * this.#isolates.length);
  }

  /** Ends an isolate with its requests, and starts a new one in its place. */
  replaceIsolate(place: number): void {
    this.#isolates[place]?.process.kill();
    this.#isolates[place] = this.#startIsolate();
  }

  /** Resolves when the request has been answered, or its isolate has died. */
  send(place: number, durationMs: number, staleMs = this.#staleMs): Promise<Request> {
    const { process, admit } = this.#isolates[place] as Isolate;
    const runtime = this.#runtime;
    const { clock } = runtime;
    const id = String(this.requests.length);
    const request: Request = {
      sentAtMs: clock.nowMs,
      durationMs,
      outcome: "failed",
      isLocal: false,
      decidedAtMs: Infinity,
      answeredAtMs: Infinity,
      endedAtMs: Infinity,
    };
    this.requests.push(request);

    return new Promise((resolve) => {
      const noteEnd = (): void => {
        request.endedAtMs = Math.min(request.endedAtMs, clock.nowMs);
        unwatch();
        resolve(request);
      };
      const unwatch = process.onDeath(noteEnd);
      const serve = async (): Promise<void> => {
        const outcome = await admit(id, noteEnd);
        const decidedAtMs = this.network.decidedAtMs.get(id);
        request.outcome = outcome.kind;
        request.isLocal = decidedAtMs === undefined && outcome.kind !== "failed";
        request.decidedAtMs = decidedAtMs ?? clock.nowMs;
        request.answeredAtMs = clock.nowMs;
        if (outcome.kind === "refused") request.waitMs = outcome.waitMs;
        if (outcome.kind !== "admitted") return noteEnd();
        resolve(request);
        runtime.after(outcome.delayMs + durationMs, process, () => {
          noteEnd();
          outcome.end();
        });
      };
      runtime.after(0, process, () => void serve(), staleMs);
    });
  }

  #startIsolate(): Isolate {
    const process = new Process(Math.round(this.#runtime.between(-SKEW_MS_MAX, SKEW_MS_MAX)));
    return { process, admit: this.#deployment.startIsolate(this.network.stubFor(process)) };
  }
}
