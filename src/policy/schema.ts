import * as z from "zod";
import { isTenantId, TENANT_ID_RULE } from "../identity/caller.ts";
import { ALGORITHM_NAMES } from "../limits/algorithms/counter.ts";
import { COUNT_METERS, RATE_METERS } from "../limits/limit.ts";
import { OUTPUT_CAP_MAX } from "../llm/request.ts";
import { isLlmProtocol, PROTOCOL_NAMES } from "../protocols/protocol.ts";
import * as field from "./fields.ts";

const METERS = [...RATE_METERS, ...COUNT_METERS];
export const DIMENSIONS = ["tenant", "user", "session", "ip", "tool", "model"] as const;

/** The options of a check that reports beside any error in its table's fields. */
function rule(message: string, key?: string): z.core.$ZodCustomParams {
  return {
    message,
    path: key === undefined ? [] : [key],
    when: ({ value }) => typeof value === "object" && value !== null && !Array.isArray(value),
  };
}

const patterns = field.oneOrMany(field.text).optional();
const pathPattern = z
  .string()
  .regex(/^[/*][^?#\s]*$/, 'is not a path; start with "/" and leave out any query, as in "/api/*"')
  .refine((path) => !/\/[:{]/.test(path), 'has a named parameter; use *, as in "/users/*"');

const conditions = {
  path: field.oneOrMany(pathPattern).optional(),
  method: patterns,
  rpc: patterns,
  tool: patterns,
  model: patterns,
  plan: patterns,
};

const NOT_A_LIMIT = 'must be a table such as { requests = "30/s" }, or false to drop the limit';

const limit = z
  .strictObject({
    requests: field.rate.optional(),
    tokens: field.rate.optional(),
    spend: field.spendRate.optional(),
    concurrent: field.wholeNumber(0).optional(),
    streams: field.wholeNumber(0).optional(),
    algorithm: z.enum(ALGORITHM_NAMES).optional(),
    burst: z.number().positive("must be above 0").optional(),
    wait: field.durationMs("0s", "10min").optional(),
    per: field.oneOrMany(z.enum(DIMENSIONS)).prefault("tenant"),
    when: z.strictObject({ route: patterns, ...conditions }).prefault({}),
    mode: z.enum(["enforce", "shadow"]).default("enforce"),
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
  );

const outputTokens = field.wholeNumber(1, OUTPUT_CAP_MAX);

const plan = z.strictObject({
  extends: field.name.optional(),
  models: patterns,
  max_output: outputTokens.optional(),
  limits: z.record(field.name, z.union([limit, z.literal(false, NOT_A_LIMIT)])).default({}),
});

const claim = field.oneOrMany(field.text);
const jwt = z
  .strictObject({
    secret: field.text.optional(),
    jwks: field.httpUrl.optional(),
    issuer: field.text.optional(),
    audience: z.union([field.oneOrMany(field.text), z.literal(false)], {
      error: "must name the audience of your tokens, or be false if they have none",
    }),
    scopes: field.oneOrMany(z.string().regex(/^[!#-[\]-~]+$/, "is not one OAuth scope")).optional(),
    claims: z
      .strictObject({
        tenant: claim.prefault("tenant_id"),
        user: claim.prefault("sub"),
        plan: claim.prefault("plan"),
      })
      .prefault({}),
  })
  .refine(
    (it) => (it.secret === undefined) !== (it.jwks === undefined),
    rule("needs one way to check tokens; set either secret or jwks"),
  )
  .refine(
    (it) => it.jwks === undefined || it.issuer !== undefined,
    rule("is missing; with jwks, name the issuer whose tokens count", "issuer"),
  );

const requestSource = field.source(["header", "cookie", "query"]);
const auth = z.strictObject({
  default_plan: field.name.optional(),
  anonymous: field.name.optional(),
  anonymous_key: z
    .union([z.enum(["ip", "shared"]), field.oneOrMany(requestSource)], {
      error:
        'must be "ip", "shared", or a source such as "header:NAME", "cookie:NAME", "query:NAME"',
    })
    .default("ip"),
  from: field
    .oneOrMany(requestSource)
    .prefault([
      "header:authorization",
      "header:x-api-key",
      "header:api-key",
      "header:x-goog-api-key",
    ]),
  jwt: jwt.optional(),
});

/** Per million tokens. */
const price = z.strictObject({
  input: field.money,
  cached: field.money.optional(),
  cache_write: field.money.optional(),
  output: field.money,
});

const upstream = z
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
    prices: z.record(field.text, price).default({}),
  })
  .refine(
    (it) => (it.url === undefined) !== (it.service === undefined),
    rule("needs one address; set either url or service"),
  )
  .refine(
    (it) =>
      !it.forward_auth || !Object.keys(it.headers ?? {}).some((h) => /^authorization$/i.test(h)),
    rule("would be overwritten by headers.authorization; remove one of them", "forward_auth"),
  );

const conflationRule = z.strictObject({
  event: field.text,
  key: field.pointer.optional(),
  value: field.pointer.optional(),
  total: field.pointer.optional(),
  stage: field.pointer.optional(),
  time: field.pointer.optional(),
  ends: field.oneOrMany(field.text).optional(),
});

const stream = z.strictObject({
  interval: field.durationMs("0s").prefault("500ms"),
  step: z.number().gt(0, "must be above 0").max(100, "must be at most 100").default(5),
  buffer: field.bytes("1KiB", "8MiB").prefault("256KiB"),
  max_event: field.bytes("64B", "16MiB").prefault("8MiB"),
  max_progress: field.bytes("64B", "1MiB").prefault("16KiB"),
  heartbeat: field.durationMs("10ms").prefault("5s"),
  stall: field.durationMs("10ms").prefault("30s"),
  conflate: z.array(conflationRule).default([]),
  degrade: z
    .strictObject({
      events: field.rate
        .refine(
          ({ amount, period }) => amount > 0 && period.ms > 0,
          'must be a rate above zero, such as "2000/s"',
        )
        .prefault("2000/s"),
      lag: field.durationMs("10ms").prefault("2s"),
      after: field.durationMs("10ms").prefault("1s"),
    })
    .prefault({}),
});

const origin = z
  .string()
  .regex(
    /^(\*|[a-z][\w+.-]*:\/\/[^/?#*\s]+\/?)$/i,
    'is not an origin; write each in full, like "https://app.example.com", or "*" for all',
  )
  // A browser leaves out the default port.
  .transform((written) =>
    written
      .toLowerCase()
      .replace(/\/$/, "")
      .replace(/^(https:.*):443$|^(http:.*):80$/, "$1$2"),
  );

const cors = z
  .strictObject({ origins: field.oneOrMany(origin), credentials: z.boolean().default(false) })
  .refine(
    (it) => !it.credentials || !it.origins.includes("*"),
    'would let any site call with a visitor\'s cookies; list the origins instead of "*"',
  );

const factSources = field.oneOrMany(field.source(["header", "cookie", "query", "body"])).optional();

const fixedRefusal = z
  .strictObject({ status: field.wholeNumber(200, 599), body: z.string().default("") })
  .refine(
    (it) => it.body === "" || ![204, 205, 304].includes(it.status),
    "has a status that cannot carry a body; remove the body or use 200",
  );

const route = z
  .strictObject({
    name: field.name,
    path: pathPattern,
    upstream: field.name,
    protocol: z.enum(PROTOCOL_NAMES).default("http"),
    when: z.strictObject(conditions).prefault({}),
    public: z.boolean().default(false),
    auth: z
      .strictObject({
        header: field.headerName,
        secret: field.text,
        tenant: z.string().refine(isTenantId, `is not a tenant id; ${TENANT_ID_RULE}`),
      })
      .optional(),
    facts: z
      .strictObject({
        user: factSources,
        session: factSources,
        tool: factSources,
        model: factSources,
      })
      .prefault({}),
    cost: field.wholeNumber(1).default(1),
    strip_prefix: z.union([z.boolean(), pathPattern]).default(false),
    max_body: field.bytes("0B", "5GiB").prefault("32MiB"),
    max_duration: field.durationMs().prefault("1h"),
    refusal: z.union([z.literal("in-band"), fixedRefusal]).optional(),
    on_error: z.enum(["refuse", "admit"]).default("refuse"),
    cors: cors.optional(),
    stream: stream.prefault({}),
    reserve: z
      .strictObject({ tokens: field.wholeNumber(0).optional(), spend: field.money.optional() })
      .optional(),
    default_output: outputTokens.optional(),
    enforce_output: z.boolean().optional(),
    provider_state: z.boolean().optional(),
  })
  .refine(
    (it) =>
      isLlmProtocol(it.protocol) ||
      (it.default_output ?? it.enforce_output ?? it.provider_state) === undefined,
    rule(
      "has default_output, enforce_output or provider_state, which need an LLM protocol; set one, or remove them",
    ),
  )
  .refine(
    (it) => !isLlmProtocol(it.protocol) || it.reserve === undefined,
    rule(
      "is worked out from each request on an LLM route; remove it, or set default_output",
      "reserve",
    ),
  )
  .refine(
    (it) => !isLlmProtocol(it.protocol) || !it.stream?.conflate?.length,
    rule("cannot conflate on an LLM route, whose streams are lossless; remove conflate", "stream"),
  );

export const policySchema = z.strictObject({
  auth: auth.prefault({}),
  tenants: z.record(field.text, field.name).default({}),
  plans: z.record(field.name, plan).default({}),
  upstreams: z.record(field.name, upstream).default({}),
  routes: z.array(route).default([]),
});

/** A policy as it is written, in TOML, JSON or TypeScript. */
export type PolicyInput = z.input<typeof policySchema>;
/** The same with its defaults filled in, durations in milliseconds and sizes in bytes. */
export type PolicyConfig = z.output<typeof policySchema>;
export type LimitConfig = z.output<typeof limit>;
export type JwtConfig = z.output<typeof jwt>;
export type UpstreamConfig = z.output<typeof upstream>;
export type RouteConfig = z.output<typeof route>;
export type CorsConfig = z.output<typeof cors>;
