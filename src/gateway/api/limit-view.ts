import * as z from "zod/mini";
import { shown } from "../../core/cost/money.ts";
import { COUNT_METERS, RATE_METERS } from "../../core/limits/limit.ts";
import { time, toTime } from "../../lib/util/time.ts";
import { jobsObjectIfBound } from "../../runtime/objects.ts";
import type { LimitState } from "../../state/tenant/admin-rpc.ts";
import type { TenantInput } from "./endpoint.ts";

export const limitViewSchema = z.lazy(() =>
  z.object({
    name: z.string(),
    meter: z.enum([...RATE_METERS, ...COUNT_METERS]),
    source: z.enum(["plan", "operator", "own"]),
    mode: z.enum(["enforce", "shadow"]),
    limit: z.number(),
    remaining: z.number(),
    held: z.number().check(z.describe("What calls in flight hold, which `remaining` leaves out")),
    debt: z
      .number()
      .check(z.describe("What was spent beyond the limit, and must be waited off or paid")),
    overflow: z
      .optional(z.string())
      .check(z.describe("The limit that pays what this one cannot cover")),
    top_up: z.optional(z.number()).check(z.describe("The part of `limit` that came from top-ups")),
    algorithm: z.optional(z.string()),
    burst: z.optional(z.number()),
    per: z.array(z.string()),
    count_of: z
      .optional(z.record(z.string(), z.nullable(z.string())))
      .check(
        z.describe(
          "Whose count this is, if one was named. `null` stands for requests without that fact",
        ),
      ),
    when: z.record(z.string(), z.array(z.string())),
    period_ms: z.optional(z.int()),
    refill_ms: z.optional(z.number()),
    reset_ms: z.optional(z.number()),
    refill_factor: z.optional(z.number()),
    expires_at: z.optional(time),
    definition: z.optional(z.record(z.string(), z.unknown())),
    plan_definition: z
      .optional(z.record(z.string(), z.unknown()))
      .check(
        z.describe("The plan's limit as the policy would write it, if it has no `definition`"),
      ),
    version: z.optional(z.string()).check(z.describe("What a conditional change expects")),
  }),
);

export function viewLimit(state: LimitState): z.infer<typeof limitViewSchema> {
  const { name, meter, source, algorithm, definition } = state;
  const show = (amount?: number): number | undefined => amount && shown(amount, meter);
  return {
    name,
    meter,
    source,
    mode: state.shadow ? "shadow" : "enforce",
    limit: shown(state.limit, meter),
    remaining: shown(state.remaining, meter),
    held: shown(state.held ?? 0, meter),
    debt: shown(state.debt ?? 0, meter),
    overflow: state.overflow,
    top_up: show(state.topUp),
    algorithm,
    burst: show(state.burst),
    per: [...state.per],
    when: Object.fromEntries(
      Object.entries(state.when).map(([key, patterns = []]) => [key, [...patterns]]),
    ),
    period_ms: state.periodMs,
    refill_ms: state.refillMs,
    reset_ms: state.fullMs,
    refill_factor: state.refillFactor,
    expires_at: toTime(state.expiresAtMs),
    definition,
    plan_definition: state.planDefinition,
    version: state.version,
  };
}

/** The Jobs object keeps the counts of the `jobs` meter. */
export async function withJobCounts<State extends LimitState>(
  { gateway: { env }, principal }: TenantInput,
  limits: State[],
): Promise<State[]> {
  const keys = limits.flatMap(({ jobCountKey }) => jobCountKey ?? []);
  if (keys.length === 0) return limits;
  const counts = (await jobsObjectIfBound(env, principal.tenant)?.countsOf(keys)) ?? [];
  return limits.map((state) => {
    const count = counts[keys.indexOf(state.jobCountKey ?? "")];
    return count === undefined ? state : { ...state, remaining: Math.max(0, state.limit - count) };
  });
}

type Fill = Pick<LimitState, "limit" | "burst" | "remaining" | "held" | "debt">;

/** The most that can remain. */
export function sizeOfLimit({ burst, limit }: Fill): number {
  return burst ?? limit;
}

/** What is spent, with any debt, and without what calls in flight hold. */
export function usedOfLimit(state: Fill): number {
  const { remaining, held = 0, debt = 0 } = state;
  return Math.max(0, sizeOfLimit(state) - remaining - held) + debt;
}
