import * as z from "zod";
import { isLlmProtocol, PROTOCOL_NAMES } from "../../core/protocols/protocol.ts";
import { isTenantId, TENANT_ID_RULE } from "../../lib/util/names.ts";
import * as field from "../fields.ts";
import { conditions, outputTokens, pathPattern, rule } from "./shared.ts";

const conflationRule = z.strictObject({
  event: field.text,
  key: field.pointer.optional(),
  value: field.pointer.optional(),
  total: field.pointer.optional(),
  stage: field.pointer.optional(),
  time: field.pointer.optional(),
  ends: field.oneOrMany(field.text).optional(),
});

export const stream = z.strictObject({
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

export const cors = z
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

const fallback = z
  .strictObject({
    upstream: field.name.optional(),
    model: field.text.optional(),
    max_output: outputTokens.optional(),
  })
  .refine((it) => Object.keys(it).length > 0, "changes nothing; set upstream, model or max_output");

export const route = z
  .strictObject({
    name: field.name,
    path: pathPattern,
    upstream: field.name.optional(),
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
        idempotency_key: factSources,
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
    socket: z
      .strictObject({
        buffer: field.bytes("1KiB", "8MiB").prefault("1MiB"),
        max_message: field.bytes("64B", "8MiB").prefault("1MiB"),
      })
      .prefault({}),
    reserve: z
      .strictObject({ tokens: field.wholeNumber(0).optional(), spend: field.money.optional() })
      .optional(),
    class: field.name.optional(),
    fallback: z.array(fallback).max(8, "may have at most 8 entries").default([]),
    jobs: z.union([z.boolean(), z.literal("always")]).default(false),
    job_class: field.name.optional(),
    job_order: z.literal("user").optional(),
    job_attempts: field.wholeNumber(1, 100).optional(),
    job_backoff: field.durationMs("1ms", "5min").optional(),
    notify: field.httpUrl.optional(),
    default_output: outputTokens.optional(),
    enforce_output: z.boolean().optional(),
    provider_state: z.boolean().optional(),
    allow: field.oneOrMany(field.text).optional(),
  })
  .refine(
    (it) =>
      isLlmProtocol(it.protocol) ||
      (it.default_output ?? it.enforce_output ?? it.provider_state ?? it.allow) === undefined,
    rule(
      "has default_output, enforce_output, provider_state or allow, which need an LLM protocol; set one, or remove them",
    ),
  )
  .refine(
    (it) =>
      isLlmProtocol(it.protocol) ||
      !Array.isArray(it.fallback) ||
      it.fallback.every((entry) => (entry?.model ?? entry?.max_output) === undefined),
    rule(
      "has model or max_output, which need an LLM protocol; set one, or name only an upstream",
      "fallback",
    ),
  )
  .refine(
    (it) =>
      it.jobs !== false ||
      (it.job_class ??
        it.job_order ??
        it.job_attempts ??
        it.job_backoff ??
        it.notify ??
        it.facts?.idempotency_key) === undefined,
    rule(
      'has job settings, notify or an idempotency_key, but no jobs; set jobs = true or "always"',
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
