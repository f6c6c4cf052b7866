import { RETRY_CLASS, type TrafficClass } from "../../core/scheduler/types.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import { NAME_CHARS_MAX } from "../../lib/util/names.ts";
import { parseDurationMs, UnitError } from "../../policy/units.ts";
import type { Upstream } from "../../policy/upstreams.ts";

/** What a caller's `Sluice-*` headers ask of the queue. */
export interface QueueOptions {
  readonly className: string | undefined;
  /** From the request's arrival. */
  readonly deadlineMs: number | undefined;
  readonly supersedeKey: string | undefined;
}

/** Every header that `readQueueOptions` reads. */
export const QUEUE_HEADERS = ["sluice-class", "sluice-supersede", "sluice-deadline"];

const RESPOND_ASYNC = /^\s*respond-async\s*(?:;|$)/i;

const preferences = (headers: Headers): string[] => headers.get("prefer")?.split(",") ?? [];

export function prefersAsync(headers: Headers): boolean {
  return preferences(headers).some((it) => RESPOND_ASYNC.test(it));
}

/** Takes `respond-async` out of `Prefer`, or the upstream might answer a job with a 202 of its own. */
export function removeAsyncPreference(headers: Headers): void {
  const others = preferences(headers).filter((it) => !RESPOND_ASYNC.test(it));
  if (others.length > 0) headers.set("prefer", others.join(","));
  else headers.delete("prefer");
}

export function readQueueOptions(headers: Headers, { capacity }: Upstream): QueueOptions | Refusal {
  const classes = capacity?.classes ?? [];
  const className = headers.get("sluice-class") ?? undefined;
  if (
    className !== undefined &&
    classes.length > 0 &&
    !classes.some(({ name }) => name === className)
  ) {
    const known = classes.map(({ name }) => name).join(", ");
    return new Refusal("bad_request", `Sluice-Class must be one of ${known}.`);
  }
  const supersedeKey = headers.get("sluice-supersede") || undefined;
  if (supersedeKey !== undefined && supersedeKey.length > NAME_CHARS_MAX) {
    return new Refusal(
      "bad_request",
      `Sluice-Supersede is longer than ${NAME_CHARS_MAX} characters.`,
    );
  }

  const deadline = headers.get("sluice-deadline")?.slice(0, NAME_CHARS_MAX);
  try {
    const deadlineMs = deadline === undefined ? undefined : parseDurationMs(deadline);
    return { className, deadlineMs, supersedeKey };
  } catch (error) {
    if (!(error instanceof UnitError)) throw error;
    return new Refusal("bad_request", `Sluice-Deadline: ${error.message}.`);
  }
}

/** The first of `assigned` that the upstream has, else its lightest class. A caller may only go lighter. */
export function chooseClass(
  classes: readonly TrafficClass[],
  assigned: readonly (string | undefined)[],
  requested: string | undefined,
): TrafficClass | undefined {
  if (classes.length === 0) return undefined;
  const named = (name: string | undefined): TrafficClass | undefined =>
    classes.find((it) => it.name === name);
  const ordinary = classes.filter(({ name }) => name !== RETRY_CLASS);
  const given =
    assigned.map(named).find(Boolean) ??
    ordinary.toSorted((a, b) => a.weight - b.weight)[0] ??
    classes[0];
  const lighter = ordinary.find(({ name }) => name === requested);
  return given && lighter && lighter.weight < given.weight ? lighter : given;
}
