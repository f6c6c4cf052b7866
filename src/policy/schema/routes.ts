import * as z from "zod/mini";
import { isLlmProtocol, PROTOCOL_NAMES } from "../../core/protocols/protocol.ts";
import { isTenantId, NAME_CHARS_MAX, TENANT_ID_RULE } from "../../lib/util/names.ts";
import * as field from "../fields.ts";
import { conditions, outputTokens, pathPattern, rule } from "./shared.ts";

const conflationRule = z.lazy(() =>
  z.strictObject({
    event: field.text,
    key: z.optional(field.pointer),
    value: z.optional(field.pointer),
    total: z.optional(field.pointer),
    stage: z.optional(field.pointer),
    time: z.optional(field.pointer),
    ends: z.optional(field.oneOrMany(field.text)),
  }),
);

export const stream = z.lazy(() =>
  z.strictObject({
    interval: z.prefault(field.durationMs("0s"), "500ms"),
    step: z._default(
      z.number().check(z.gt(0, "must be above 0"), z.maximum(100, "must be at most 100")),
      5,
    ),
    buffer: z.prefault(field.bytes("1KiB", "8MiB"), "256KiB"),
    max_event: z.prefault(field.bytes("64B", "16MiB"), "8MiB"),
    max_progress: z.prefault(field.bytes("64B", "1MiB"), "16KiB"),
    heartbeat: z.prefault(field.durationMs("10ms"), "5s"),
    stall: z.prefault(field.durationMs("10ms"), "30s"),
    conflate: z._default(z.array(conflationRule), []),
    degrade: z.prefault(
      z.strictObject({
        events: z.prefault(
          field.rate.check(
            z.refine(
              ({ amount, period }) => amount > 0 && period.ms > 0,
              'must be a rate above zero, such as "2000/s"',
            ),
          ),
          "2000/s",
        ),
        lag: z.prefault(field.durationMs("10ms"), "2s"),
        after: z.prefault(field.durationMs("10ms"), "1s"),
      }),
      {},
    ),
  }),
);

const origin = z.lazy(() =>
  z.pipe(
    z
      .string()
      .check(
        z.regex(
          /^(\*|[a-z][\w+.-]*:\/\/[^/?#*\s]+\/?)$/i,
          'is not an origin; write each in full, like "https://app.example.com", or "*" for all',
        ),
      ),
    z.transform((written) =>
      written
        .toLowerCase()
        .replace(/\/$/, "")
        .replace(/^(https:.*):443$|^(http:.*):80$/, "$1$2"),
    ),
  ),
);

export const cors = z.lazy(() =>
  z
    .strictObject({ origins: field.oneOrMany(origin), credentials: z._default(z.boolean(), false) })
    .check(
      z.refine(
        (it) => !it.credentials || !it.origins.includes("*"),
        'would let any site call with a visitor\'s cookies; list the origins instead of "*"',
      ),
    ),
);

const cache = z.lazy(() =>
  z.strictObject({
    ttl: field.durationMs("1s"),
    per: z._default(z.enum(["user", "tenant", "all"]), "user"),
    stale: z.prefault(field.durationMs("0s"), "0s"),
  }),
);

const factSources = z.lazy(() =>
  z.optional(field.oneOrMany(field.source(["header", "cookie", "query", "body"]))),
);

const fixedRefusal = z.lazy(() =>
  z
    .strictObject({ status: field.wholeNumber(200, 599), body: z._default(z.string(), "") })
    .check(
      z.refine(
        (it) => it.body === "" || ![204, 205, 304].includes(it.status),
        "has a status that cannot carry a body; remove the body or use 200",
      ),
    ),
);

const fallback = z.lazy(() =>
  z
    .strictObject({
      upstream: z.optional(field.name),
      model: z.optional(field.text),
      max_output: z.optional(outputTokens),
    })
    .check(
      z.refine(
        (it) => Object.keys(it).length > 0,
        "changes nothing; set upstream, model or max_output",
      ),
    ),
);

export const route = z.lazy(() =>
  z
    .strictObject({
      name: field.name,
      path: pathPattern,
      upstream: z.optional(
        field.oneOrMany(field.name).check(z.maxLength(16, "may have at most 16 members")),
      ),
      model: z.optional(
        field.text.check(
          z.refine(
            (it) => !it.includes("*"),
            "is the one model to send, and no pattern; to match models, use when.model",
          ),
          z.maxLength(NAME_CHARS_MAX, `may have at most ${NAME_CHARS_MAX} characters`),
        ),
      ),
      protocol: z._default(z.enum(PROTOCOL_NAMES), "http"),
      when: z.prefault(z.strictObject(conditions), {}),
      public: z._default(z.boolean(), false),
      auth: z.optional(
        z.strictObject({
          header: field.headerName,
          secret: field.text,
          tenant: z.string().check(z.refine(isTenantId, `is not a tenant id; ${TENANT_ID_RULE}`)),
        }),
      ),
      facts: z.prefault(
        z.strictObject({
          user: factSources,
          team: factSources,
          session: factSources,
          tool: factSources,
          model: factSources,
          idempotency_key: factSources,
        }),
        {},
      ),
      cost: z._default(field.wholeNumber(1), 1),
      strip_prefix: z._default(z.union([z.boolean(), pathPattern]), false),
      max_body: z.prefault(field.bytes("0B", "5GiB"), "32MiB"),
      max_duration: z.prefault(field.durationMs(), "1h"),
      refusal: z.optional(z.union([z.literal("in-band"), fixedRefusal])),
      on_error: z._default(z.enum(["refuse", "admit"]), "refuse"),
      cors: z.optional(cors),
      cache: z.optional(cache),
      stream: z.prefault(stream, {}),
      socket: z.prefault(
        z.strictObject({
          buffer: z.prefault(field.bytes("1KiB", "8MiB"), "1MiB"),
          max_message: z.prefault(field.bytes("64B", "8MiB"), "1MiB"),
        }),
        {},
      ),
      reserve: z.optional(
        z.strictObject({
          tokens: z.optional(field.wholeNumber(0)),
          spend: z.optional(field.money),
        }),
      ),
      class: z.optional(field.name),
      fallback: z._default(
        z.array(fallback).check(z.maxLength(8, "may have at most 8 entries")),
        [],
      ),
      jobs: z._default(z.union([z.boolean(), z.literal("always")]), false),
      job_class: z.optional(field.name),
      job_order: z.optional(z.literal("user")),
      job_attempts: z.optional(field.wholeNumber(1, 100)),
      job_backoff: z.optional(field.durationMs("1ms", "5min")),
      notify: z.optional(field.httpUrl),
      default_output: z.optional(outputTokens),
      enforce_output: z.optional(z.boolean()),
      provider_state: z.optional(z.boolean()),
      allow: z.optional(field.oneOrMany(field.text)),
    })
    .check(
      z.refine(
        (it) =>
          isLlmProtocol(it.protocol) ||
          (it.default_output ?? it.enforce_output ?? it.provider_state ?? it.allow) === undefined,
        rule(
          "has default_output, enforce_output, provider_state or allow, which need an LLM protocol; set one, or remove them",
        ),
      ),
      z.refine(
        (it) =>
          isLlmProtocol(it.protocol) ||
          !Array.isArray(it.fallback) ||
          it.fallback.every((entry) => (entry?.model ?? entry?.max_output) === undefined),
        rule(
          "has model or max_output, which need an LLM protocol; set one, or name only an upstream",
          "fallback",
        ),
      ),
      z.refine(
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
      ),
      z.refine(
        (it) => isLlmProtocol(it.protocol) || it.model === undefined,
        rule("needs an LLM protocol, to be written into requests; set one, or remove it", "model"),
      ),
      z.refine(
        (it) => it.cache === undefined || it.protocol === "http",
        rule('needs protocol "http"; give these GETs a route of their own, or remove it', "cache"),
      ),
      z.refine(
        (it) => it.cache === undefined || it.jobs !== "always",
        rule(
          "is never used, as every request becomes a job; set jobs = true, or remove it",
          "cache",
        ),
      ),
      z.refine(
        (it) => !isLlmProtocol(it.protocol) || it.reserve === undefined,
        rule(
          "is worked out from each request on an LLM route; remove it, or set default_output",
          "reserve",
        ),
      ),
      z.refine(
        (it) => !isLlmProtocol(it.protocol) || !it.stream?.conflate?.length,
        rule(
          "cannot conflate on an LLM route, whose streams are lossless; remove conflate",
          "stream",
        ),
      ),
    ),
);
