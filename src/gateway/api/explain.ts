import * as z from "zod";
import type { Caller } from "../../auth/caller.ts";
import type { Access } from "../../auth/identify.ts";
import { fromNanos, shown } from "../../core/cost/money.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import { canonicalPath } from "../../lib/util/pattern.ts";
import { MIB } from "../../lib/util/units.ts";
import * as field from "../../policy/fields.ts";
import { declineIfFull } from "../../state/jobs/intake.ts";
import { SUSPENDED } from "../../state/tenant/rpc.ts";
import { deniedRefusal, refusalOf } from "../admission/limit-refusal.ts";
import { baseFactsOf, classOf, sizeOf } from "../admission/order.ts";
import { quote } from "../admission/quote.ts";
import { checkSubmission, declinedRefusal, isJob } from "../jobs/submit.ts";
import { RequestBody } from "../request/body.ts";
import { Exchange } from "../request/exchange.ts";
import { readQueueOptions } from "../routing/queue-options.ts";
import { candidatesFor, chooseRoute, refuseDotSegments, type Routed } from "../routing/routing.ts";
import { isApiPath, json, tenantEndpoint, type Endpoint, type TenantInput } from "./endpoint.ts";
import { limitViewSchema, viewLimit, withJobCounts } from "./limit-view.ts";

const METHODS = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

const question = z.lazy(() =>
  z
    .strictObject({
      method: z.enum(METHODS.flatMap((method) => [method, method.toLowerCase()])).default("GET"),
      path: z.string().regex(/^\/\S{0,8191}$/, 'must start with "/", and may have a query'),
      headers: z.record(field.headerName, field.headerValue).default({}),
      body: z.unknown().optional(),
    })
    .refine((it) => it.body === undefined || !/^(?:GET|HEAD)$/i.test(it.method), {
      path: ["body"],
      message: 'needs a method that has one; set method to "POST"',
    }),
);

const explanation = z.lazy(() =>
  z.object({
    admitted: z.boolean(),
    route: z.string().optional(),
    upstream: z.string().optional(),
    class: z.string().optional(),
    job: z.boolean().optional(),
    cost: z
      .object({ requests: z.int(), tokens: z.int().optional(), spend: z.number().optional() })
      .optional(),
    limits: z.array(
      limitViewSchema.unwrap().extend({ cost: z.number().optional(), refuses: z.boolean() }),
    ),
    refusal: z
      .object({
        status: z.int(),
        code: z.string(),
        message: z.string(),
        retry_after_ms: z.number().optional(),
      })
      .optional(),
  }),
);

type Finding = Partial<Omit<z.infer<typeof explanation>, "admitted" | "refusal">> & {
  refusal?: Refusal;
};

function imagine({
  exchange,
  body: { method, path, headers, body },
}: TenantInput<unknown, z.output<typeof question>>): Request {
  const isText = typeof body === "string" || body === undefined;
  const all = new Headers(isText ? {} : { "content-type": "application/json" });
  for (const [name, value] of Object.entries(headers)) all.set(name, value);
  const address = exchange.headers.get("cf-connecting-ip");
  if (address !== null) all.set("cf-connecting-ip", address);
  const bytes =
    body === undefined ? undefined : new TextEncoder().encode(isText ? body : JSON.stringify(body));
  all.set("content-length", String(bytes?.length ?? 0));
  return new Request(exchange.url.origin + path, {
    method: method.toUpperCase(),
    headers: all,
    body: bytes,
  });
}

const finite = (amount: number | undefined): number | undefined =>
  Number.isFinite(amount) ? amount : undefined;

/** The gate's own steps from routing to the tenant's verdict, with nothing charged or sent. */
async function assess(
  input: TenantInput,
  exchange: Exchange,
  routed: Routed,
  body: RequestBody,
  path: string,
): Promise<Finding> {
  const { policy, env, principal, admin } = input;
  const { route, described } = routed;
  const plan = policy.plan(principal.plan);
  const passage = {
    ...routed,
    exchange,
    request: { path, method: exchange.method },
    body,
    policy,
    env,
  };
  const job = isJob(passage);
  const found = { route: route.name, upstream: route.upstream.name, job };
  const quoted = quote(described, route, plan);
  if (quoted instanceof Refusal) return { ...found, refusal: quoted };
  const queueOptions = job
    ? checkSubmission(passage, quoted)
    : readQueueOptions(exchange.headers, route.upstream);
  if (queueOptions instanceof Refusal) return { ...found, refusal: queueOptions };

  const facts = { ...baseFactsOf(passage, principal, quoted), isSubmission: job };
  const [preview, { isSuspended }] = await Promise.all([admin.preview(facts), admin.overview()]);
  const limits = (await withJobCounts(input, preview.limits)).map((it) => ({
    ...it,
    refuses: it.refuses || (it.meter === "jobs" && it.remaining === 0),
  }));
  const declined = declineIfFull(limits.filter((it) => it.meter === "jobs" && it.refuses));
  const [longest, ...others] = preview.violations;
  const overLimit =
    longest && refusalOf({ violations: [longest, ...others] }, facts.calls, route.upstream.name);
  const { requests, reserve } = sizeOf(route, route.upstream, quoted);
  return {
    ...found,
    class: classOf({ route, isJobRun: job }, plan, route.upstream, queueOptions)?.name,
    cost: { requests, tokens: reserve?.tokens, spend: finite(reserve && fromNanos(reserve.spend)) },
    limits: limits.map((it) => ({
      ...viewLimit(it),
      cost: finite(shown(it.cost, it.meter)),
      refuses: it.refuses,
    })),
    refusal: isSuspended
      ? deniedRefusal(SUSPENDED)
      : (overLimit ?? (declined && declinedRefusal(declined))),
  };
}

async function explain(input: TenantInput, exchange: Exchange): Promise<Finding> {
  const path = canonicalPath(exchange.url.pathname);
  if (isApiPath(path)) return {};
  const disguised = refuseDotSegments(path);
  if (disguised) return { refusal: disguised };
  const request = { path, method: exchange.method };
  const { candidates, body } = candidatesFor(exchange, input.policy, request);
  // The question is about this caller, whatever credentials it names.
  const identify = (access: Access): Promise<Caller | Refusal> =>
    Promise.resolve(
      access.auth
        ? new Refusal("unauthorized", `The route takes a secret in ${access.auth.header} instead.`)
        : input.principal,
    );
  const routed = await chooseRoute(exchange, request, candidates, identify, body);
  return routed instanceof Refusal
    ? { route: exchange.route?.name, refusal: routed }
    : assess(input, exchange, routed, body, path);
}

export const explainEndpoints = (): Endpoint[] => [
  tenantEndpoint({
    method: "POST",
    path: "/v1/explain",
    access: "caller",
    summary:
      "Which route and limits a request would meet, what it would cost and whether it would pass",
    body: question,
    bodyBytesMax: MIB,
    replies: { 200: explanation },
    async handle(input) {
      const imagined = new Exchange(imagine(input), input.env, { waitUntil: () => {} });
      input.exchange.defer(() => imagined.finish("ok"));
      const { refusal, ...finding } = await explain(input, imagined);
      const { status, code, message, details } = refusal ?? {};
      return json({
        admitted: !refusal,
        limits: [],
        ...finding,
        refusal: refusal && { status, code, message, retry_after_ms: details?.retryAfterMs },
      });
    },
  }),
];
