import { describeError, Refusal } from "../http/refusal.ts";
import { clientAddress } from "../identity/address.ts";
import type { Caller } from "../identity/caller.ts";
import type { Circumstances, Facts } from "../policy/facts.ts";
import type { Policy } from "../policy/policy.ts";
import type { Env } from "../tenant/rpc.ts";
import { Admission } from "./admission.ts";
import { answerRefusal } from "./answer.ts";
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

function factsOf({ exchange, request, route, described }: Passage, caller: Caller): Facts {
  return {
    tenant: caller.tenant,
    plan: caller.plan,
    user: described.user,
    session: described.session,
    ip: clientAddress(exchange.headers),
    route: route.name,
    path: request.path,
    method: request.method,
    calls: described.calls,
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

async function callUpstream(passage: Passage): Promise<Response | Refusal> {
  const { exchange, route, policy, body, send } = passage;
  const sentAtMs = Date.now();
  const timeoutMs = Math.min(route.upstream.timeoutMs, route.durationMsMax);
  exchange.interruptAt(sentAtMs + timeoutMs, "upstream_timeout");
  try {
    const response = await send(
      buildOutbound(exchange, passage, policy.auth.from, body.forward(route.bodyBytesMax)),
    );
    if ((response.status < 200 && !response.webSocket) || response.status > 599) {
      throw new Error(`The upstream answered with status ${response.status}`);
    }
    exchange.interruptAt(sentAtMs + route.durationMsMax, "max_duration");
    return response;
  } catch (error) {
    return upstreamFailure(passage, error);
  } finally {
    body.release();
  }
}

/** Admits a routed request, calls the upstream and delivers its answer. */
export async function pass(passage: Passage): Promise<Response> {
  const { exchange, caller, described, policy, env } = passage;
  const admission = caller
    ? new Admission(exchange, env, policy.plan(caller.plan), factsOf(passage, caller))
    : undefined;
  const refuse = (refusal: Refusal): Response =>
    answerRefusal(exchange, refusal, admission?.isUsersOwn(refusal));

  const shed = await admission?.acquire();
  if (shed) {
    await sendEssential(passage);
    return refuse(shed);
  }
  if (admission?.delayMs) await scheduler.wait(admission.delayMs);

  const response = await callUpstream(passage);
  if (response instanceof Refusal) return refuse(response);
  const delivered = await deliver(exchange, passage, admission, response);
  return delivered instanceof Refusal ? refuse(delivered) : delivered;
}
