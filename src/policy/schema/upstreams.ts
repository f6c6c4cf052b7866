import * as z from "zod/mini";
import { LOCATION_HINTS } from "../../lib/util/locations.ts";
import * as field from "../fields.ts";
import { PROVIDERS } from "../list-prices.ts";
import { outputTokens, rule, weight } from "./shared.ts";

export const ONE_ADDRESS = "needs one address; set either url or service";

const FACTOR_RULE = "must be a multiple of the standard rates, from 0.01 to 100";
const factor = z.lazy(() =>
  z.optional(
    z.number(FACTOR_RULE).check(z.minimum(0.01, FACTOR_RULE), z.maximum(100, FACTOR_RULE)),
  ),
);

/** A model's price, per million tokens. An image's and a search's is for each one. */
const price = z.lazy(() =>
  z.strictObject({
    input: field.money,
    cached: z.optional(field.money),
    cache_write: z.optional(field.money),
    cache_write_1h: z.optional(field.money),
    output: field.money,
    audio_input: z.optional(field.money),
    audio_output: z.optional(field.money),
    image_output: z.optional(field.money),
    image: z.optional(field.money),
    web_search: z.optional(field.money),
    file_search: z.optional(field.money),
    tiers: z.optional(z.strictObject({ flex: factor, priority: factor, fast: factor })),
    max_output: z.optional(outputTokens),
  }),
);

const slotTuning = {
  adaptive: z.lazy(() => z.optional(z.boolean())),
  tokens_per_slot: z.lazy(() => z.optional(field.wholeNumber(1))),
};

export const capacity = z.lazy(() =>
  z.strictObject({
    requests: z.optional(field.rate),
    tokens: z.optional(field.rate),
    spend: z.optional(field.spendRate),
    concurrent: z.optional(field.wholeNumber(0)),
    refund: z._default(z.boolean(), true),
    ...slotTuning,
  }),
);

const trafficClass = z.lazy(() =>
  z.strictObject({
    reserved: z._default(field.wholeNumber(0), 0),
    weight: z._default(weight, 1),
    queue: z._default(field.wholeNumber(0, 100_000), 100),
    wait: z.prefault(field.durationMs("0s", "1day"), "30s"),
    lend: z._default(z.boolean(), true),
  }),
);

const breaker = z.lazy(() =>
  z.strictObject({
    failures: z._default(field.wholeNumber(1), 5),
    cooldown: z.prefault(field.durationMs("10ms", "1day"), "30s"),
  }),
);

export const upstream = z.lazy(() =>
  z
    .strictObject({
      url: z.optional(
        field.httpUrl.check(
          z.refine(
            (url) => !/[?#]|\/\/[^/]*@/.test(url),
            "may have no query or password; send those in headers",
          ),
        ),
      ),
      service: z.optional(field.text),
      headers: z._default(z.record(field.headerName, field.headerValue), {}),
      timeout: z.prefault(field.durationMs(), "10min"),
      forward_auth: z._default(z.boolean(), false),
      provider: z.optional(z.enum(PROVIDERS)),
      prices: z._default(z.record(field.text, price), {}),
      cap_field: z.optional(z.enum(["max_tokens", "max_completion_tokens"])),
      capacity: z.optional(capacity),
      classes: z._default(z.record(field.name, trafficClass), {}),
      breaker: z.optional(breaker),
      retries: z._default(field.wholeNumber(0, 10), 0),
      weight: z._default(weight, 1),
      location: z.optional(z.enum(LOCATION_HINTS)),
      ...slotTuning,
    })
    .check(
      z.refine((it) => it.url === undefined || it.service === undefined, rule(ONE_ADDRESS)),
      z.refine(
        (it) =>
          !it.forward_auth ||
          !Object.keys(it.headers ?? {}).some((h) => /^authorization$/i.test(h)),
        rule("would be overwritten by headers.authorization; remove one of them", "forward_auth"),
      ),
    ),
);
