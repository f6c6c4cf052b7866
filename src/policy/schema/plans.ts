import * as z from "zod/mini";
import { ALGORITHM_NAMES } from "../../core/limits/algorithms/counter.ts";
import { COUNT_METERS, RATE_METERS } from "../../core/limits/limit.ts";
import * as field from "../fields.ts";
import { conditions, outputTokens, patterns, rule, weight } from "./shared.ts";

const METERS = [...RATE_METERS, ...COUNT_METERS];
const DIMENSIONS = ["tenant", "user", "team", "key", "session", "ip", "tool", "model"] as const;

const NOT_A_LIMIT = 'must be a table such as { requests = "30/s" }, or false to drop the limit';

export const limit = z.lazy(() =>
  z
    .strictObject({
      requests: z.optional(field.rate),
      tokens: z.optional(field.rate),
      spend: z.optional(field.spendRate),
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
    })
    .check(
      z.refine(
        (it) => METERS.filter((meter) => it[meter] !== undefined).length === 1,
        rule(
          `needs exactly one meter; set one of ${METERS.join(", ")}, and give any other its own limit`,
        ),
      ),
      z.refine(
        (it) =>
          COUNT_METERS.every((meter) => it[meter] === undefined) || !(it.algorithm ?? it.burst),
        rule("is a count, which has no algorithm or burst; remove them"),
      ),
      z.refine(
        (it) => it.burst === undefined || (it.algorithm ?? "token-bucket") === "token-bucket",
        rule('needs algorithm = "token-bucket"; set that, or remove burst', "burst"),
      ),
      z.refine(
        (it) =>
          typeof it.burst !== "number" ||
          (it.spend ? field.money : field.wholeNumber(0, 1e12)).safeParse(it.burst).success,
        rule("must be a whole number, or an amount of money for spend", "burst"),
      ),
      z.refine(
        (it) =>
          RATE_METERS.every((meter) => it[meter]?.period?.ms !== 0) || !(it.algorithm ?? it.burst),
        rule("is a balance, which has no algorithm or burst; remove them"),
      ),
      z.refine(
        (it) => it.wait === undefined || it.algorithm === "leaky-bucket",
        rule('needs algorithm = "leaky-bucket"; set that, or remove wait', "wait"),
      ),
      z.refine(
        (it) =>
          it.overflow === undefined ||
          (COUNT_METERS.every((meter) => it[meter] === undefined) &&
            it.algorithm !== "leaky-bucket"),
        rule(
          "needs an amount that can be used up, not a count or a leaky bucket; remove it",
          "overflow",
        ),
      ),
    ),
);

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
