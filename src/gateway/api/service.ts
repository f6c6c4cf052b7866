import * as z from "zod/mini";
import { TOKENS_PER_RESPONSE_MAX } from "../../core/cost/observed-usage.ts";
import { costOf } from "../../core/cost/usage-report.ts";
import { HOLD_MS } from "../../core/limits/hold.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import { NAME_CHARS_MAX } from "../../lib/util/names.ts";
import * as field from "../../policy/fields.ts";
import { admitWork } from "../admission/admit-work.ts";
import { decisionOf } from "../admission/decision.ts";
import { readHoldId, signHoldId, type HoldClaims } from "../admission/hold-id.ts";
import { renewKept, settleKept } from "../admission/kept-holds.ts";
import { limiterUnavailable } from "../admission/on-error.ts";
import { refuse, respondWhole } from "../request/reply.ts";
import { operationOf, WorkError } from "../routing/work.ts";
import { gatewayEndpoint, json, type Answer, type Endpoint, type Input } from "./endpoint.ts";
import { badFields } from "./input.ts";

const NO_SUCH_HOLD = new Refusal("not_found", "There is no such hold.");
const NO_DEFAULT_PLAN = new Refusal(
  "not_configured",
  "The policy needs auth.default_plan, for tenants that have no other plan.",
);
const NO_ANONYMOUS_PLAN = new Refusal(
  "not_configured",
  "The policy needs auth.anonymous, for anonymous work.",
);

const fact = z.lazy(() =>
  z.optional(
    z.string().check(z.maxLength(NAME_CHARS_MAX, `must have at most ${NAME_CHARS_MAX} characters`)),
  ),
);
const ttl = z.lazy(() => z.optional(field.durationMs("1s", "1h")));
const usage = z.lazy(() =>
  z.strictObject({
    tokens: z.optional(field.wholeNumber(0, TOKENS_PER_RESPONSE_MAX)),
    spend: z.optional(field.money),
  }),
);

const work = z.lazy(() =>
  z.strictObject({
    tenant: z.string(),
    plan: fact,
    user: fact,
    team: fact,
    is_anonymous: z.optional(z.boolean()),
    route: fact,
    session: fact,
    tool: fact,
    model: fact,
    cost: z.optional(field.wholeNumber(1)),
    reserve: z.optional(usage),
    is_stream: z.optional(z.boolean()),
    class: fact,
    wait_ms: z.optional(field.wholeNumber(1)),
    ttl,
  }),
);

const permit = z.lazy(() =>
  z.object({
    id: z.optional(z.string()),
    ttl_ms: z.optional(z.int()),
    metered: z.boolean(),
    request_id: z.string(),
    tenant: z.string(),
    plan: z.string(),
    route: z.string(),
    upstream: z.string(),
    model: z.optional(z.string()),
    limits: z.array(
      z.object({
        name: z.string(),
        meter: z.string(),
        mode: z.enum(["enforce", "shadow"]),
        limit: z.number(),
        remaining: z.number(),
      }),
    ),
  }),
);

function operationOfBody({
  gateway: { policy, identifier },
  body,
}: Input<unknown, z.output<typeof work>>): ReturnType<typeof operationOf> | Refusal {
  const { is_anonymous: isAnonymous, is_stream: isStream, wait_ms: waitMs, ...same } = body;
  if (isAnonymous && policy.auth.anonymous === undefined) return NO_ANONYMOUS_PLAN;
  if (!isAnonymous && policy.auth.default_plan === undefined) return NO_DEFAULT_PLAN;
  try {
    return operationOf({ ...same, isAnonymous, isStream, waitMs }, policy, identifier);
  } catch (error) {
    if (!(error instanceof WorkError)) throw error;
    const message = error.message.replace("isAnonymous", "is_anonymous");
    return badFields([{ path: [error.field], message }]);
  }
}

async function acquire(input: Input<unknown, z.output<typeof work>>): Promise<Answer> {
  const { gateway, scope, body } = input;
  const operation = operationOfBody(input);
  if (operation instanceof Refusal) return operation;
  const { ttl: ttlMs = HOLD_MS } = body;
  const durationMsMax = Math.max(ttlMs, operation.route.durationMsMax);
  const route = { ...operation.route, durationMsMax };
  const admission = await admitWork(gateway, { ...operation, route }, scope);
  if (admission.kind !== "admitted") {
    await admission.admission?.finish();
    return (reply) => refuse({ ...reply, limits: admission.limits }, admission.refusal);
  }

  const startedAtMs = Date.now();
  const kept = await admission.keep(ttlMs).catch(limiterUnavailable);
  if (kept instanceof Refusal) return kept;
  const { target, quote } = admission.priced;
  const { terms, calls } = quote;
  const reserve = terms?.kind === "flat" ? terms.unreported : undefined;
  const claims = kept && {
    ...kept,
    payer: operation.caller.tenant,
    ttlMs,
    startedAtMs,
    endsAtMs: startedAtMs + durationMsMax,
    reserve,
  };
  const id = claims && (await signHoldId(claims, gateway.policy));
  const { tenant, plan, limits } = decisionOf(admission);
  const answer = json({
    id,
    ttl_ms: id && ttlMs,
    metered: reserve !== undefined,
    request_id: scope.id,
    tenant,
    plan,
    route: route.name,
    upstream: target.upstream.name,
    model: calls[0]?.model,
    limits,
  });
  return (reply) => respondWhole({ ...reply, limits: admission.limits }, answer);
}

async function holdOf({ gateway, params, scope }: Input): Promise<HoldClaims | Refusal> {
  const claims = await readHoldId(params.id ?? "", gateway.policy);
  scope.note({ tenant: claims?.payer });
  return claims ?? NO_SUCH_HOLD;
}

export const serviceEndpoints = (): Endpoint[] => [
  gatewayEndpoint({
    method: "POST",
    path: "/service/acquire",
    access: "operator",
    summary: "Admit a piece of work under its tenant's limits and its upstream's capacity",
    body: work,
    replies: { 200: permit },
    handle: acquire,
  }),
  gatewayEndpoint({
    method: "POST",
    path: "/service/holds/{id}/renew",
    access: "operator",
    summary: "Keep a hold for another ttl",
    body: z.strictObject({ ttl }),
    replies: { 200: z.object({ ttl_ms: z.int() }) },
    async handle(input) {
      const claims = await holdOf(input);
      if (claims instanceof Refusal) return claims;
      const ttlMs = await renewKept(input.gateway, claims, input.body.ttl ?? claims.ttlMs);
      return ttlMs instanceof Refusal ? ttlMs : json({ ttl_ms: ttlMs });
    },
  }),
  gatewayEndpoint({
    method: "POST",
    path: "/service/holds/{id}/settle",
    access: "operator",
    summary: "End a hold at what its work used, and free its slots",
    body: z.extend(usage.def.getter(), {
      failed: z.optional(z.boolean()),
      unused: z.optional(z.boolean()),
    }),
    replies: { 200: z.object({ counted: z.boolean() }) },
    async handle(input) {
      const claims = await holdOf(input);
      if (claims instanceof Refusal) return claims;
      const { gateway, body, scope } = input;
      const reported = costOf(body);
      const [meter] = Object.keys(reported);
      if (body.unused && (meter || body.failed)) {
        const message = "is for work that never began; send it without tokens, spend or failed";
        return badFields([{ path: ["unused"], message }]);
      }
      if (meter && !claims.reserve) {
        const message = 'needs a hold with a reserve; acquire with one, such as { "tokens": 0 }';
        return badFields([{ path: [meter], message }]);
      }
      const result = body.unused ? "unused" : body.failed ? "failed" : "served";
      return json({ counted: await settleKept(gateway, claims, { result, reported }, scope) });
    },
  }),
];
