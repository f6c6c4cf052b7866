import { quote, type Quote } from "../budget/quote.ts";
import { readUsageReport, USAGE_HEADER } from "../budget/usage-report.ts";
import { describeError, Refusal } from "../http/refusal.ts";
import { clientAddress } from "../identity/address.ts";
import type { Caller } from "../identity/caller.ts";
import type { Circumstances, Facts } from "../policy/facts.ts";
import type { Policy } from "../policy/policy.ts";
import type { Env } from "../tenant/rpc.ts";
import { Admission } from "./admission.ts";
import { answerRefusal } from "./answer.ts";
import { Bill } from "./bill.ts";
import { tooLarge, type RequestBody } from "./body.ts";
import { deliver } from "./deliver.ts";
import type { Exchange } from "./exchange.ts";
import { buildOutbound, type Outbound } from "./outbound.ts";
import type { Routed } from "./routing.ts";

/** The Worker ends a request at `max_duration`. The object's backstop waits a little longer. */
const BACKSTOP_GRACE_MS = 1000;
const ESSENTIAL_TIMEOUT_MS = 10_000;

export type Send = (outbound: Outbound) => Promise<Response>;

/** A routed request, and all that it needs on its way to the upstream. */
export interface Passage extends Routed {
  readonly exchange: Exchange;
  readonly request: Circumstances;
  readonly body: RequestBody;
  readonly policy: Policy;
  readonly env: Env;
  readonly send: Send;
}

function factsOf(
  { exchange, request, route, described }: Passage,
  caller: Caller,
  { calls }: Quote,
): Facts {
  return {
    tenant: caller.tenant,
    plan: caller.plan,
    user: described.user,
    session: described.session,
    ip: clientAddress(exchange.headers),
    route: route.name,
    path: request.path,
    method: request.method,
    calls,
    cost: route.cost,
    isStream: described.stream !== "none",
    lifetimeMs: route.durationMsMax + BACKSTOP_GRACE_MS,
  };
}

/** Forwards the cancellations and responses of a batch that was shed. */
async function sendEssential(passage: Passage): Promise<void> {
  const { exchange, policy, described, send } = passage;
  if (described.essentialBody === undefined) return;
  const outbound = buildOutbound(exchange, passage, policy.auth.from, described.essentialBody);
  const signal = AbortSignal.timeout(ESSENTIAL_TIMEOUT_MS);
  await send({ ...outbound, signal }).then(
    (response) => response.body?.cancel(),
    (error: unknown) => exchange.note({ essential_lost: describeError(error) }),
  );
}

function upstreamFailure({ exchange, route }: Passage, error: unknown): Refusal {
  switch (exchange.interruption) {
    case "body_too_large":
      return tooLarge(route.bodyBytesMax);
    case "upstream_timeout":
      return new Refusal("upstream_timeout", "The upstream did not answer in time.");
    default: {
      // The runtime's message may quote the address, and so the caller's query.
      const cause = describeError(error).replace(/\?\S*/g, "");
      return new Refusal("upstream_unreachable", "The upstream could not be reached.", { cause });
    }
  }
}

/** The caller's request, with the changes that metering needs. */
function outboundOf(passage: Passage, { terms }: Quote): Outbound {
  const { exchange, route, policy, body, described } = passage;
  const outbound = buildOutbound(
    exchange,
    passage,
    policy.auth.from,
    body.forward(route.bodyBytesMax),
  );
  if (terms?.kind !== "model" || !described.generation) return outbound;
  const rewritten = described.generation.rewrite({ outputCap: terms.outputCapToWrite });
  return { ...outbound, path: rewritten.path, body: rewritten.body ?? outbound.body };
}

async function callUpstream(
  passage: Passage,
  quoted: Quote,
  bill: Bill,
): Promise<Response | Refusal> {
  const { exchange, route, body, send } = passage;
  const sentAtMs = Date.now();
  const timeoutMs = Math.min(route.upstream.timeoutMs, route.durationMsMax);
  exchange.interruptAt(sentAtMs + timeoutMs, "upstream_timeout");
  try {
    bill.stage = "working";
    const response = await send(outboundOf(passage, quoted));
    if ((response.status < 200 && !response.webSocket) || response.status > 599) {
      throw new Error(`The upstream answered with status ${response.status}`);
    }
    exchange.interruptAt(sentAtMs + route.durationMsMax, "max_duration");
    if (response.status >= 300) bill.stage = "failed";
    bill.observe(readUsageReport(response.headers.get(USAGE_HEADER) ?? ""));
    return response;
  } catch (error) {
    // After a time-out, or when the caller has left, the upstream may well be at work.
    if (exchange.interruption === undefined || exchange.interruption === "body_too_large")
      bill.stage = "failed";
    return upstreamFailure(passage, error);
  } finally {
    body.release();
  }
}

/** Admits a routed request, calls the upstream and delivers its answer. */
export async function pass(passage: Passage): Promise<Response> {
  const { exchange, caller, described, policy, env } = passage;
  const plan = caller && policy.plan(caller.plan);
  exchange.note({ model: described.calls[0]?.model });
  const quoted = quote(described, passage.route, plan);
  if (quoted instanceof Refusal) return answerRefusal(exchange, quoted);
  const admission =
    caller && plan && new Admission(exchange, env, plan, factsOf(passage, caller, quoted));
  const refuse = (refusal: Refusal): Response =>
    answerRefusal(exchange, refusal, admission?.isUsersOwn(refusal));

  const shed = await admission?.acquire();
  if (shed) {
    await sendEssential(passage);
    return refuse(shed);
  }
  const bill = new Bill(quoted);
  exchange.defer(() => {
    const cost = bill.close(exchange);
    admission?.settle(cost);
  });
  if (admission?.delayMs) await scheduler.wait(admission.delayMs);

  const response = await callUpstream(passage, quoted, bill);
  if (response instanceof Refusal) return refuse(response);
  const delivered = await deliver(exchange, passage, admission, bill, response);
  return delivered instanceof Refusal ? refuse(delivered) : delivered;
}
