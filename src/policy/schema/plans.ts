import * as z from "zod/mini";
import { ALGORITHM_NAMES } from "../../core/limits/algorithms/counter.ts";
import { COUNT_METERS, RATE_METERS, type Meter } from "../../core/limits/limit.ts";
import * as field from "../fields.ts";
import { conditions, outputTokens, patterns, rule, weight } from "./shared.ts";

const METERS = [...RATE_METERS, ...COUNT_METERS];
const DIMENSIONS = ["tenant", "user", "team", "key", "session", "ip", "tool", "model"] as const;

const NOT_A_LIMIT = 'must be a table such as { requests = "30/s" }, or false to drop the limit';

const limitFields = z.lazy(() =>
  z.strictObject({
    requests: z.optional(field.rate),
    tokens: z.optional(field.rate),
    spend: z.optional(field.spendRate),
    messages: z.optional(field.rate),
    concurrent: z.optional(field.wholeNumber(0)),
    streams: z.optional(field.wholeNumber(0)),
    jobs: z.optional(field.wholeNumber(0)),
    algorithm: z.optional(z.enum(ALGORITHM_NAMES)),
    burst: z.optional(z.number().check(z.positive("must be above 0"))),
    wait: z.optional(field.durationMs("0s", "10min")),
    per: z.prefault(field.oneOrMany(z.enum(DIMENSIONS)), "tenant"),
    when: z.prefault(
      z.strictObject({
        route: patterns,
        ...conditions,
        user: patterns,
        team: patterns,
        key: patterns,
      }),
      {},
    ),
    mode: z._default(z.enum(["enforce", "shadow"]), "enforce"),
    overflow: z.optional(field.name),
  }),
);
type LimitFields = z.output<typeof limitFields>;

function limitRules(meters: readonly Meter[]): z.core.$ZodCheck<Partial<LimitFields>>[] {
  return [
    z.refine<Partial<LimitFields>>(
      (it) => meters.filter((meter) => it[meter] !== undefined).length === 1,
      rule(
        `needs exactly one meter; set one of ${meters.join(", ")}, and give any other its own limit`,
      ),
    ),
    z.refine<Partial<LimitFields>>(
      (it) => COUNT_METERS.every((meter) => it[meter] === undefined) || !(it.algorithm ?? it.burst),
      rule("is a count, which has no algorithm or burst; remove them"),
    ),
    z.refine<Partial<LimitFields>>(
      (it) => it.burst === undefined || (it.algorithm ?? "token-bucket") === "token-bucket",
      rule('needs algorithm = "token-bucket"; set that, or remove burst', "burst"),
    ),
    z.refine<Partial<LimitFields>>(
      (it) =>
        typeof it.burst !== "number" ||
        (it.spend ? field.money : field.wholeNumber(0, 1e12)).safeParse(it.burst).success,
      rule("must be a whole number, or an amount of money for spend", "burst"),
    ),
    z.refine<Partial<LimitFields>>(
      (it) =>
        RATE_METERS.every((meter) => it[meter]?.period?.ms !== 0) || !(it.algorithm ?? it.burst),
      rule("is a balance, which has no algorithm or burst; remove them"),
    ),
    z.refine<Partial<LimitFields>>(
      (it) => it.wait === undefined || it.algorithm === "leaky-bucket",
      rule('needs algorithm = "leaky-bucket"; set that, or remove wait', "wait"),
    ),
    z.refine<Partial<LimitFields>>(
      (it) =>
        it.overflow === undefined ||
        (COUNT_METERS.every((meter) => it[meter] === undefined) && it.algorithm !== "leaky-bucket"),
      rule(
        "needs an amount that can be used up, not a count or a leaky bucket; remove it",
        "overflow",
      ),
    ),
  ];
}

export const limit = z.lazy(() => limitFields.def.getter().check(...limitRules(METERS)));

/** One limit of `[limits]`. Its `when` has no user, team or key, as those are names within a tenant. */
export const globalLimit = z.lazy(() => {
  const { requests, tokens, spend, concurrent, algorithm, burst, wait, mode } =
    limitFields.def.getter().shape;
  const when = z.prefault(z.strictObject({ route: patterns, ...conditions }), {});
  return z
    .strictObject({ requests, tokens, spend, concurrent, algorithm, burst, wait, when, mode })
    .check(...limitRules(["requests", "tokens", "spend", "concurrent"]));
});

export const plan = z.lazy(() =>
  z.strictObject({
    extends: z.optional(field.name),
    weight: z.optional(weight),
    class: z.optional(field.name),
    models: patterns,
    max_output: z.optional(outputTokens),
    limits: z._default(z.record(field.name, z.union([limit, z.literal(false, NOT_A_LIMIT)])), {}),
  }),
);
