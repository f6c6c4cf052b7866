import type { LoadSignal } from "./load-signals.ts";
import { PRESSURE_FROM } from "./quota.ts";
import type { SchedulerStatus } from "./scheduler.ts";
import type { TrafficClass } from "./types.ts";

const OLD_QUEUE_MS = 5000;
/** The share of its length or its wait from which a queue counts as about to shed. */
const QUEUE_SHARE = 0.5;

export const SCALE_VERDICTS = ["up", "hold", "down"] as const;

/** Whether more workers behind an upstream would help. */
export interface Scale {
  readonly verdict: (typeof SCALE_VERDICTS)[number];
  readonly reason: string;
  readonly detail: string;
}

function scale(verdict: Scale["verdict"], reason: string, detail: string): Scale {
  return { verdict, reason, detail };
}

export const IDLE = scale("down", "idle", "Nothing is in flight, and nothing has arrived lately.");
export const UNMANAGED = scale(
  "hold",
  "unmanaged",
  "The upstream has no capacity, breaker or classes to judge by.",
);

export interface ScaleInput extends SchedulerStatus {
  readonly isPaused: boolean;
  readonly signals: ReadonlySet<LoadSignal>;
}

/** The verdict for an upstream that more workers would only make worse. */
function bottleneck({ isPaused, breaker, signals, quotaUsed }: ScaleInput): Scale | undefined {
  if (isPaused) return scale("hold", "paused", "The operator has paused the upstream.");
  if (breaker !== "closed")
    return scale("hold", "breaker", "The upstream is failing, and its breaker is open.");
  if (signals.has("throttled"))
    return scale("hold", "throttled", "The provider is answering 429, or refusing the account.");
  return quotaUsed >= PRESSURE_FROM || signals.has("rateSpent")
    ? scale("hold", "quota", "The provider's quota or the upstream's rate is nearly used up.")
    : undefined;
}

function pressure(
  { classes, limit = Infinity, signals }: ScaleInput,
  trafficClasses: readonly TrafficClass[],
): Scale | undefined {
  const queues = classes
    .filter(({ length }) => length > 0)
    .map((queue) => ({
      queueMax: Infinity,
      waitMsMax: Infinity,
      ...trafficClasses.find(({ name }) => name === queue.name),
      ...queue,
    }));
  const old = queues.find(
    (it) => it.oldestWaitMs >= Math.min(OLD_QUEUE_MS, it.waitMsMax * QUEUE_SHARE),
  );
  if (old) {
    const detail = `The oldest in the class ${old.name} has waited ${old.oldestWaitMs} ms.`;
    return scale("up", "queue_old", detail);
  }
  const waiting = queues.reduce((sum, { length }) => sum + length, 0);
  if (waiting >= Math.max(1, limit) || queues.some((it) => it.length >= it.queueMax * QUEUE_SHARE))
    return scale("up", "queue_long", `The queues hold ${waiting}.`);
  return signals.has("crowded")
    ? scale("up", "shedding", "Requests are being shed for lack of slots.")
    : undefined;
}

export function scaleVerdictOf(input: ScaleInput, trafficClasses: readonly TrafficClass[]): Scale {
  const isIdle = input.slotsInUse === 0 && !input.signals.has("arrival");
  return (
    bottleneck(input) ??
    pressure(input, trafficClasses) ??
    (isIdle ? IDLE : scale("hold", "steady", "The upstream keeps up."))
  );
}
