import type { Refused } from "../limits/limit-checker.ts";
import type { Lockout } from "./breaker.ts";
import type { Shed } from "./types.ts";

/** The wait that is named while no drain rate is known. */
const RETRY_AFTER_UNKNOWN_MS = 1000;
const RETRY_AFTER_MIN_MS = 250;
/**
 * The longest wait before jitter. With the most jitter this is 60 s, above which clients are told
 * not to retry.
 */
const RETRY_AFTER_MAX_MS = 40_000;
/** The wait that is named during the operator's pause, whose end nobody knows. */
const RETRY_AFTER_HALTED_MS = 5000;
const JITTER_SHARE = 0.5;

const CROWDING = {
  full: ["overloaded", "The upstream is at its capacity."],
  queueFull: ["overloaded", "The upstream's queue is full."],
  tooSlow: ["overloaded", "The wait for the upstream would be longer than this request may wait."],
  paused: ["overloaded", "The upstream has asked for a pause."],
  throttled: [
    "overloaded",
    "The upstream has refused this tenant's calls, so it gets fewer at once.",
  ],
  resized: ["overloaded", "The upstream's capacity changed while the request waited."],
  retriesSpent: ["overloaded", "The upstream's budget for retries is spent."],
  timedOut: ["queue_timeout", "The request waited for the upstream as long as it may."],
} as const;

export type Crowding = keyof typeof CROWDING;

/** A shed that no wait would cure. */
function finalShed(code: Shed["code"], reason: string): Shed {
  return { kind: "shed", code, reason, retryAfterMs: undefined, isRepeatable: false };
}

export const SUPERSEDED = finalShed("superseded", "A newer request has replaced this one.");

/**
 * The wait that a shed request is told. It is spread out, so that those who were refused together
 * do not return together.
 */
export function jitteredWaitMs(drainMs: number | undefined, random: number): number {
  const waitMs = Math.max(RETRY_AFTER_MIN_MS, drainMs ?? RETRY_AFTER_UNKNOWN_MS);
  return Math.ceil(Math.min(RETRY_AFTER_MAX_MS, waitMs) * (1 + JITTER_SHARE * random));
}

export function crowdedOut(why: Crowding, retryAfterMs: number, isRepeatable: boolean): Shed {
  const [code, reason] = CROWDING[why];
  return { kind: "shed", code, reason, retryAfterMs, isRepeatable };
}

/**
 * The shed that takes the place of any crowding while the operator has paused the upstream, as that
 * is its cause.
 */
export function halted(why: Crowding, random: number, isRepeatable: boolean): Shed {
  const retryAfterMs = jitteredWaitMs(RETRY_AFTER_HALTED_MS, random);
  const reason = "The operator has paused the upstream.";
  return { ...crowdedOut(why, retryAfterMs, isRepeatable), reason };
}

export function circuitOpen({ waitMs: retryAfterMs, isOwn }: Lockout, isRepeatable: boolean): Shed {
  const reason = isOwn
    ? "This tenant's calls to the upstream are failing, so they are held off."
    : "The upstream is failing, so calls to it are held off.";
  return { kind: "shed", code: "circuit_open", reason, retryAfterMs, isRepeatable };
}

export function neverFits(violated: readonly string[]): Shed {
  const reason = `The request needs more than the upstream's capacity can give it (${violated.join(", ")}).`;
  return { ...finalShed("cost_exceeds_limit", reason), violated };
}

/** The shed for a rate that is used up. It is repeatable if not even one request fits. */
export function rateSpent({ violations }: Refused, requests: number): Shed {
  const [{ waitMs, meter, shortfall }] = violations;
  const violated = violations.map(({ name }) => name);
  const figures = shortfall && { budget: { ...shortfall, meter } };
  if (waitMs === Infinity) return { ...neverFits(violated), ...figures };
  const reason = `The upstream's capacity is used up for now (${violated.join(", ")}).`;
  const isRepeatable = meter === "requests" && requests === 1;
  return {
    kind: "shed",
    code: "overloaded",
    reason,
    retryAfterMs: waitMs,
    isRepeatable,
    violated,
    ...figures,
  };
}
