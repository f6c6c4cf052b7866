import * as z from "zod/mini";
import type { Caller } from "../../auth/caller.ts";
import type { Access } from "../../auth/identify.ts";
import { fromNanos, shown } from "../../core/cost/money.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import { MIB } from "../../lib/util/units.ts";
import * as field from "../../policy/fields.ts";
import type { Route } from "../../policy/policy.ts";
import { declineIfFull } from "../../state/jobs/intake.ts";
import type { Preview } from "../../state/tenant/admin-rpc.ts";
import type { Selector } from "../../state/tenant/selector.ts";
import { admit } from "../admission/admit.ts";
import { admitAtFirst, membersFor } from "../admission/pool.ts";
import { price, sizeOf } from "../admission/priced.ts";
import { writtenCap } from "../admission/quote.ts";
import { loadPricesFor } from "../admission/select-price.ts";
import { checkSubmission, declinedRefusal } from "../jobs/submit.ts";
import { inboundOf, type Inbound } from "../request/inbound.ts";
import type { Operation } from "../routing/operation.ts";
import { candidatesFor, chooseRoute, matchOf, refuseDotSegments } from "../routing/routing.ts";
import { isApiPath, json, tenantEndpoint, type Endpoint, type TenantInput } from "./endpoint.ts";
import { badFields } from "./input.ts";
import { limitViewSchema, viewLimit } from "./limit-view.ts";
import { previewLimiter, withGlobalPreview } from "./preview-limiter.ts";
import { readSelector, selectCaller, selectorFields } from "./selector.ts";

const METHODS = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

const question = z.lazy(() =>
  z
    .strictObject({
      method: z._default(
        z.enum(METHODS.flatMap((method) => [method, method.toLowerCase()])),
        "GET",
      ),
      path: z
        .string()
        .check(z.regex(/^\/\S{0,8191}$/, 'must start with "/", and may have a query')),
      headers: z._default(z.record(field.headerName, field.headerValue), {}),
      body: z.optional(z.unknown()),
      ...selectorFields,
    })
    .check(
      z.refine((it) => it.body === undefined || !/^(?:GET|HEAD)$/i.test(it.method), {
        path: ["body"],
        message: 'needs a method that has one; set method to "POST"',
      }),
    ),
);

export const explanation = z.lazy(() =>
  z.object({
    admitted: z.boolean(),
    route: z.optional(z.string()),
    upstream: z.optional(z.string()),
    pool: z.optional(z.array(z.string())),
    class: z.optional(z.string()),
    job: z.optional(z.boolean()),
    cost: z.optional(
      z.object({ requests: z.int(), tokens: z.optional(z.int()), spend: z.optional(z.number()) }),
    ),
    max_output: z.optional(z.int()),
    limits: z.array(
      z.extend(limitViewSchema.def.getter(), {
        cost: z.optional(z.number()),
        refuses: z.boolean(),
      }),
    ),
    global_limits: z
      .optional(z.array(z.object({ name: z.string(), meter: z.string(), refuses: z.boolean() })))
      .check(
        z.describe("The limits over all tenants that it meets, once its own have admitted it"),
      ),
    refusal: z.optional(
      z.object({
        status: z.int(),
        code: z.string(),
        message: z.string(),
        retry_after_ms: z.optional(z.number()),
        needed: z.optional(z.number()),
        free: z.optional(z.number()),
        held: z.optional(z.number()),
      }),
    ),
  }),
);

type Assessment = Partial<Omit<z.infer<typeof explanation>, "admitted" | "refusal">> & {
  refusal?: Refusal;
};

function imagine({
  inbound,
  principal,
  body: { method, path, headers, body },
}: TenantInput<unknown, z.output<typeof question>>): Request {
  const isText = typeof body === "string" || body === undefined;
  const all = new Headers(isText ? {} : { "content-type": "application/json" });
  for (const [name, value] of Object.entries(headers)) all.set(name, value);
  const address = inbound.headers.get("cf-connecting-ip");
  // Another caller does not have the address of the one who asks.
  if (address !== null && principal.ip !== undefined) all.set("cf-connecting-ip", address);
  const bytes =
    body === undefined ? undefined : new TextEncoder().encode(isText ? body : JSON.stringify(body));
  all.set("content-length", String(bytes?.length ?? 0));
  return new Request(inbound.url.origin + path, {
    method: method.toUpperCase(),
    headers: all,
    body: bytes,
  });
}

const finite = (amount: number | undefined): number | undefined =>
  Number.isFinite(amount) ? amount : undefined;

/** Puts an operation through `admit`, with nothing charged or sent. */
async function assess(
  input: TenantInput,
  operation: Operation,
  imagined: Inbound,
): Promise<Assessment> {
  const { route } = operation;
  const { pool } = route.targets[0];
  const members = pool && membersFor(pool, operation);
  const [target = route.targets[0]] = members ?? [];
  const job = operation.mode === "job-submit";
  const found = {
    route: route.name,
    upstream: target.upstream.name,
    pool: members?.map(({ upstream }) => upstream.name),
    job,
  };
  await loadPricesFor(operation);
  const priced = price(input.gateway.policy, operation, target);
  // Another member of a pool may have a price that this one lacks.
  if (priced instanceof Refusal && !members) return { ...found, refusal: priced };
  const unfit = job && checkSubmission(operation, imagined);
  if (unfit) return { ...found, refusal: unfit };

  const limits: Preview["limits"] = [];
  const global: Preview["limits"] = [];
  const limiter = withGlobalPreview(previewLimiter(input, route, limits), input, global);
  const gateway = { ...input.gateway, limiter };
  const scope = input.scope.child();
  const admission = await (members && !job
    ? admitAtFirst({ gateway, operation, scope, members, earlier: [] })
    : admit(gateway, operation, target, scope));
  const declined = declineIfFull(limits.filter((it) => it.meter === "jobs" && it.refuses));
  const sent = admission.kind === "admitted" ? admission.priced : priced;
  if (sent instanceof Refusal) return { ...found, refusal: sent };
  const { requests, reserve } = sizeOf(sent);
  return {
    ...found,
    upstream: sent.target.upstream.name,
    class: sent.trafficClass?.name,
    cost: { requests, tokens: reserve?.tokens, spend: finite(reserve && fromNanos(reserve.spend)) },
    max_output: writtenCap(sent.quote),
    limits: limits.map((it) => ({
      ...viewLimit(it),
      cost: finite(shown(it.cost, it.meter)),
      refuses: it.refuses,
    })),
    // Their figures tell of other tenants.
    global_limits:
      input.gateway.policy.globalPlans &&
      global.map(({ name, meter, refuses }) => ({ name, meter, refuses })),
    refusal: "refusal" in admission ? admission.refusal : declined && declinedRefusal(declined),
  };
}

/** Gives an operation the selector's tool and model, where the route would read them from `facts` and they choose no route. */
function withSelectedCall(
  operation: Operation,
  selector: Selector,
  candidates: readonly Route[],
): Operation | Refusal {
  const { route, description } = operation;
  let { calls } = description;
  for (const fact of ["tool", "model"] as const) {
    const value = selector[fact];
    if (value === undefined || calls.every((call) => call[fact] === value)) continue;
    const isOpen = route.facts[fact]?.length && calls.every((call) => call[fact] === undefined);
    if (!isOpen || candidates.some((it) => it.isByCall)) {
      const message = "is not the one that the request names; put it where a client would";
      return badFields([{ path: [fact], message }]);
    }
    calls = calls.map((call) => ({ ...call, [fact]: value }));
  }
  return { ...operation, description: { ...description, calls } };
}

/** A refusal in place of an assessment is about the question itself. */
async function explain(
  input: TenantInput,
  request: Request,
  selector: Selector,
): Promise<Assessment | Refusal> {
  const scope = input.scope.child();
  const imagined = inboundOf(request, scope);
  const match = matchOf(imagined);
  if (isApiPath(match.path)) return {};
  const dotSegment = refuseDotSegments(match);
  if (dotSegment) return { refusal: dotSegment };

  const candidates = candidatesFor(input.gateway.policy, match);
  // The question is about this caller, whatever credentials it names.
  const identify = (access: Access): Promise<Caller | Refusal> =>
    Promise.resolve(
      access.auth
        ? new Refusal("unauthorized", `The route takes a secret in ${access.auth.header} instead.`)
        : input.principal,
    );
  const routed = await chooseRoute({ inbound: imagined, scope }, match, candidates, identify);
  if ("refusal" in routed) return { route: routed.route?.name, refusal: routed.refusal };
  const operation = withSelectedCall(routed, selector, candidates);
  return operation instanceof Refusal ? operation : assess(input, operation, imagined);
}

export const explainEndpoints = (): Endpoint[] => [
  tenantEndpoint({
    method: "POST",
    path: "/v1/explain",
    access: "caller",
    summary:
      "Which route and limits a request would meet, what it would cost and whether it would pass",
    query: z.object(selectorFields),
    body: question,
    bodyBytesMax: MIB,
    replies: { 200: explanation },
    async handle(input) {
      const selector = readSelector(input);
      if (selector instanceof Refusal) return selector;
      const principal = await selectCaller(input, selector);
      if (principal instanceof Refusal) return principal;
      const asked = { ...input, principal };
      const found = await explain(asked, imagine(asked), selector);
      if (found instanceof Refusal) return found;
      const { refusal, ...assessment } = found;
      const { status, code, message, details } = refusal ?? {};
      return json({
        admitted: !refusal,
        limits: [],
        ...assessment,
        refusal: refusal && {
          status,
          code,
          message,
          retry_after_ms: details?.retryAfterMs,
          ...details?.budget,
        },
      });
    },
  }),
];
