import * as z from "zod";
import * as field from "../fields.ts";
import { PROVIDERS } from "../list-prices.ts";
import { outputTokens, rule, weight } from "./shared.ts";

export const ONE_ADDRESS = "needs one address; set either url or service";

const FACTOR_RULE = "must be a multiple of the standard rates, from 0.01 to 100";
const factor = z.number(FACTOR_RULE).min(0.01, FACTOR_RULE).max(100, FACTOR_RULE).optional();

/** A model's price, per million tokens. An image's and a search's is for each one. */
const price = z.strictObject({
  input: field.money,
  cached: field.money.optional(),
  cache_write: field.money.optional(),
  cache_write_1h: field.money.optional(),
  output: field.money,
  audio_input: field.money.optional(),
  audio_output: field.money.optional(),
  image_output: field.money.optional(),
  image: field.money.optional(),
  web_search: field.money.optional(),
  file_search: field.money.optional(),
  tiers: z.strictObject({ flex: factor, priority: factor, fast: factor }).optional(),
  max_output: outputTokens.optional(),
});

const slotTuning = {
  adaptive: z.boolean().optional(),
  tokens_per_slot: field.wholeNumber(1).optional(),
};

export const capacity = z.strictObject({
  requests: field.rate.optional(),
  tokens: field.rate.optional(),
  spend: field.spendRate.optional(),
  concurrent: field.wholeNumber(0).optional(),
  refund: z.boolean().default(true),
  ...slotTuning,
});

const trafficClass = z.strictObject({
  reserved: field.wholeNumber(0).default(0),
  weight: weight.default(1),
  queue: field.wholeNumber(0, 100_000).default(100),
  wait: field.durationMs("0s", "1day").prefault("30s"),
  lend: z.boolean().default(true),
});

const breaker = z.strictObject({
  failures: field.wholeNumber(1).default(5),
  cooldown: field.durationMs("10ms", "1day").prefault("30s"),
});

export const upstream = z
  .strictObject({
    url: field.httpUrl
      .refine(
        (url) => !/[?#]|\/\/[^/]*@/.test(url),
        "may have no query or password; send those in headers",
      )
      .optional(),
    service: field.text.optional(),
    headers: z.record(field.headerName, field.headerValue).default({}),
    timeout: field.durationMs().prefault("10min"),
    forward_auth: z.boolean().default(false),
    provider: z.enum(PROVIDERS).optional(),
    prices: z.record(field.text, price).default({}),
    cap_field: z.enum(["max_tokens", "max_completion_tokens"]).optional(),
    capacity: capacity.optional(),
    classes: z.record(field.name, trafficClass).default({}),
    breaker: breaker.optional(),
    retries: field.wholeNumber(0, 10).default(0),
    ...slotTuning,
  })
  .refine((it) => it.url === undefined || it.service === undefined, rule(ONE_ADDRESS))
  .refine(
    (it) =>
      !it.forward_auth || !Object.keys(it.headers ?? {}).some((h) => /^authorization$/i.test(h)),
    rule("would be overwritten by headers.authorization; remove one of them", "forward_auth"),
  );
