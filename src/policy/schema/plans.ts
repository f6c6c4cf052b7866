import * as z from "zod";
import { ALGORITHM_NAMES } from "../../core/limits/algorithms/counter.ts";
import { COUNT_METERS, RATE_METERS } from "../../core/limits/limit.ts";
import * as field from "../fields.ts";
import { conditions, outputTokens, patterns, rule, weight } from "./shared.ts";

const METERS = [...RATE_METERS, ...COUNT_METERS];
const DIMENSIONS = ["tenant", "user", "key", "session", "ip", "tool", "model"] as const;

const NOT_A_LIMIT = 'must be a table such as { requests = "30/s" }, or false to drop the limit';

export const limit = z
  .strictObject({
    requests: field.rate.optional(),
    tokens: field.rate.optional(),
    spend: field.spendRate.optional(),
    concurrent: field.wholeNumber(0).optional(),
    streams: field.wholeNumber(0).optional(),
    jobs: field.wholeNumber(0).optional(),
    algorithm: z.enum(ALGORITHM_NAMES).optional(),
    burst: z.number().positive("must be above 0").optional(),
    wait: field.durationMs("0s", "10min").optional(),
    per: field.oneOrMany(z.enum(DIMENSIONS)).prefault("tenant"),
    when: z.strictObject({ route: patterns, ...conditions }).prefault({}),
    mode: z.enum(["enforce", "shadow"]).default("enforce"),
    overflow: field.name.optional(),
  })
  .refine(
    (it) => METERS.filter((meter) => it[meter] !== undefined).length === 1,
    rule(
      `needs exactly one meter; set one of ${METERS.join(", ")}, and give any other its own limit`,
    ),
  )
  .refine(
    (it) => COUNT_METERS.every((meter) => it[meter] === undefined) || !(it.algorithm ?? it.burst),
    rule("is a count, which has no algorithm or burst; remove them"),
  )
  .refine(
    (it) => it.burst === undefined || (it.algorithm ?? "token-bucket") === "token-bucket",
    rule('needs algorithm = "token-bucket"; set that, or remove burst', "burst"),
  )
  .refine(
    (it) =>
      typeof it.burst !== "number" ||
      (it.spend ? field.money : field.wholeNumber(0, 1e12)).safeParse(it.burst).success,
    rule("must be a whole number, or an amount of money for spend", "burst"),
  )
  .refine(
    (it) =>
      RATE_METERS.every((meter) => it[meter]?.period?.ms !== 0) || !(it.algorithm ?? it.burst),
    rule("is a balance, which has no algorithm or burst; remove them"),
  )
  .refine(
    (it) => it.wait === undefined || it.algorithm === "leaky-bucket",
    rule('needs algorithm = "leaky-bucket"; set that, or remove wait', "wait"),
  )
  .refine(
    (it) =>
      it.overflow === undefined ||
      (COUNT_METERS.every((meter) => it[meter] === undefined) && it.algorithm !== "leaky-bucket"),
    rule(
      "needs an amount that can be used up, not a count or a leaky bucket; remove it",
      "overflow",
    ),
  );

export const plan = z.strictObject({
  extends: field.name.optional(),
  weight: weight.optional(),
  class: field.name.optional(),
  models: patterns,
  max_output: outputTokens.optional(),
  limits: z.record(field.name, z.union([limit, z.literal(false, NOT_A_LIMIT)])).default({}),
});
