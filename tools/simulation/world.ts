import type {
  Capacity,
  Outcome,
  SlotRequest,
  TrafficClass,
} from "../../src/core/scheduler/types.ts";
import { Clock } from "./clock.ts";
import type { OpenGate } from "./gates.ts";
import { Provider, PROVIDER_SLOTS, type Behaviour } from "./provider.ts";
import { seededRandom } from "./random.ts";

export const SECOND_MS = 1000;
/** An answer later than this finds its caller gone. Neither gate is told. */
const CALLER_TIMEOUT_MS = 30_000;
const BACKOFF_MS = 100;

export const STANDARD_CLASS: TrafficClass = {
  name: "standard",
  reservedSlots: 0,
  weight: 1,
  queueMax: 100,
  waitMsMax: 5000,
  lends: true,
};

/** One tenant's Poisson arrivals. */
export interface Flow {
  readonly tenant: string;
  readonly perSecond: number;
  readonly className?: string;
  readonly fromMs?: number;
  readonly untilMs?: number;
}

export interface World extends Behaviour {
  readonly durationMs: number;
  readonly flows: readonly Flow[];
  readonly classes?: readonly TrafficClass[];
  readonly breaker?: Capacity["breaker"];
  readonly retries?: number;
}

export interface Request {
  readonly flow: Flow;
  readonly atMs: number;
  /** Until it was first sent. */
  waitedMs?: number;
  /** Until it was served. */
  latencyMs?: number;
}

/** One attempt that reached the provider. */
export interface Call {
  readonly request: Request;
  readonly atMs: number;
  readonly isRetry: boolean;
  kind?: Outcome["kind"];
  answeredAtMs?: number;
}

export interface History {
  readonly requests: Request[];
  readonly calls: Call[];
  /** The queue's length at each whole second. */
  readonly waiting: number[];
  waitingMax: number;
}

export function isUseful({ latencyMs = Infinity }: Request): boolean {
  return latencyMs <= CALLER_TIMEOUT_MS;
}

/** Each flow has its own generator, so both gates meet the very same arrivals. */
export function simulate(world: World, openGate: OpenGate, seed: number): History {
  const clock = new Clock();
  const random = seededRandom(seed);
  const gate = openGate(capacityOf(world), clock, random);
  const provider = new Provider(clock, random, world);
  const history: History = { requests: [], calls: [], waiting: [], waitingMax: 0 };

  function attempt(request: Request, retried: number): void {
    const isRetry = retried > 0;
    gate.enter(askOf(request.flow, isRetry), (finish) => {
      const call: Call = { request, atMs: clock.nowMs, isRetry };
      history.calls.push(call);
      request.waitedMs ??= clock.nowMs - request.atMs;
      provider.call((outcome) => {
        call.kind = outcome.kind;
        call.answeredAtMs = clock.nowMs;
        finish(outcome);
        if (outcome.kind === "served") {
          request.latencyMs = clock.nowMs - request.atMs;
        } else if (retried < (world.retries ?? 0)) {
          const backoffMs = BACKOFF_MS * 2 ** retried * (0.5 + random());
          clock.at(clock.nowMs + backoffMs, () => attempt(request, retried + 1));
        }
      });
    });
    history.waitingMax = Math.max(history.waitingMax, gate.waiting);
  }

  for (const flow of world.flows) {
    for (const atMs of arrivalsMs(flow, world.durationMs, Math.floor(random() * 2 ** 31))) {
      const request = { flow, atMs };
      history.requests.push(request);
      clock.at(atMs, () => attempt(request, 0));
    }
  }
  for (let atMs = 0; atMs < world.durationMs; atMs += SECOND_MS) {
    clock.at(atMs, () => history.waiting.push(gate.waiting));
  }
  clock.runUntil(world.durationMs);
  return history;
}

function* arrivalsMs(flow: Flow, durationMs: number, seed: number): Generator<number> {
  const random = seededRandom(seed);
  for (let atMs = flow.fromMs ?? 0; ;) {
    atMs -= (Math.log(random()) / flow.perSecond) * SECOND_MS;
    if (atMs >= (flow.untilMs ?? durationMs)) return;
    yield Math.round(atMs);
  }
}

function capacityOf({ classes = [STANDARD_CLASS], breaker }: World): Capacity {
  return { rates: [], slots: PROVIDER_SLOTS, isAdaptive: true, refunds: true, classes, breaker };
}

function askOf({ tenant, className = STANDARD_CLASS.name }: Flow, isRetry: boolean): SlotRequest {
  return {
    tenant,
    className,
    isRetry,
    weight: 1,
    requests: 1,
    slots: 1,
    reserve: undefined,
    patienceMs: undefined,
    supersedeKey: undefined,
    lifetimeMs: CALLER_TIMEOUT_MS,
  };
}
