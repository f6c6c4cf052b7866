import * as z from "zod/mini";
import { shown } from "../../core/cost/money.ts";
import { digest } from "../../lib/util/digest.ts";
import { jobsObjectIfBound } from "../../runtime/objects.ts";
import type { CountState, Fullest, LimitState } from "../../state/tenant/admin-rpc.ts";
import type { TenantInput } from "./endpoint.ts";

export const FULLEST_COUNTS_MAX = 20;
const FULLEST_RULE = `must be a whole number from 1 to ${FULLEST_COUNTS_MAX}`;

export const fullestSize = z.lazy(() =>
  z.optional(
    z.coerce
      .number(FULLEST_RULE)
      .check(
        z.int(FULLEST_RULE),
        z.minimum(1, FULLEST_RULE),
        z.maximum(FULLEST_COUNTS_MAX, FULLEST_RULE),
      ),
  ),
);

export const fullestSchema = z.lazy(() =>
  z.object({
    counts: z.array(
      z.object({
        id: z.string().check(z.describe("Names this count in a reset")),
        count_of: z.record(z.string(), z.nullable(z.string())),
        key_name: z.optional(z.string()),
        size: z.number().check(z.describe("The most that can remain")),
        remaining: z.number(),
        held: z.number(),
        debt: z.number(),
        reset_ms: z.optional(z.number()),
        may_reset: z.boolean(),
      }),
    ),
    partial: z.boolean().check(z.describe("Whether some counts have yet to be looked at")),
  }),
);

type FullestView = z.infer<typeof fullestSchema>;

export async function viewCount(count: CountState): Promise<FullestView["counts"][number]> {
  const { meter, facts } = count;
  // A session may be a credential, so it gets the stand-in that it has in the log.
  const hidden = facts.session ? { session: `#${await digest(facts.session)}` } : undefined;
  return {
    id: await digest(count.partition),
    count_of: { ...facts, ...hidden },
    key_name: count.keyName,
    size: shown(count.size, meter),
    remaining: shown(count.remaining, meter),
    held: shown(count.held ?? 0, meter),
    debt: shown(count.debt ?? 0, meter),
    reset_ms: count.fullMs,
    may_reset: count.mayReset,
  };
}

async function viewFullest({ counts, isPartial }: Fullest): Promise<FullestView> {
  return { counts: await Promise.all(counts.map(viewCount)), partial: isPartial };
}

/** The fullest counts of each divided limit among `states`. Only a manager gets any: they tell of other callers. */
export async function fullestOf(
  { admin, gateway, principal }: TenantInput,
  states: readonly LimitState[],
  countsMax: number | undefined,
): Promise<Map<LimitState, FullestView>> {
  const divided = states.filter(({ per }) => !per.includes("tenant"));
  const mayAsk = principal.isManager && principal.actor !== "billing";
  if (countsMax === undefined || !mayAsk || divided.length === 0) return new Map();
  const asked = divided.map(async ({ name, source, jobCountKey }) => {
    const [limitKey] = jobCountKey?.split(" ") ?? [];
    const jobs = limitKey && jobsObjectIfBound(gateway.env, principal.tenant);
    const tallies = jobs ? await jobs.fullestCounts(limitKey, countsMax) : undefined;
    return { name, isOwn: source === "own", jobs: tallies };
  });
  const found = await admin.fullestCounts(await Promise.all(asked), countsMax);
  const views = new Map<LimitState, FullestView>();
  for (const [index, state] of divided.entries()) {
    const fullest = found[index];
    if (fullest) views.set(state, await viewFullest(fullest));
  }
  return views;
}
