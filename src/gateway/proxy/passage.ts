import type { Call } from "../../core/limits/descriptor.ts";
import { REQUEST_ID_HEADERS } from "../../core/protocols/llm/provider-headers.ts";
import { isLlmProtocol } from "../../core/protocols/protocol.ts";
import { canRepeat, isIdempotent } from "../../core/scheduler/classify-response.ts";
import { toHeaderValue } from "../../lib/http/head.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import { NAME_CHARS_MAX } from "../../lib/util/names.ts";
import type { Target } from "../../policy/policy.ts";
import { confirmPlan } from "../../runtime/tenant-cache.ts";
import { classOf, patienceMsOf, type Passage } from "../admission/order.ts";
import { quote } from "../admission/quote.ts";
import { answerRefusal } from "../request/answer.ts";
import { readQueueOptions, type QueueOptions } from "../routing/queue-options.ts";
import { discard } from "./attempt.ts";
import { deliver } from "./deliver.ts";
import { sendEssential } from "./essential.ts";
import { Leg, type LegResult } from "./leg.ts";
import { sendWithinPlan } from "./model-listing.ts";
import { screenFailure } from "./provider-failure.ts";

interface Tried extends LegResult {
  readonly leg: Leg;
}

export function planLeg(
  passage: Passage,
  queueOptions: QueueOptions,
  choice: Target,
  paidCalls: readonly Call[],
): Leg | Refusal {
  const { caller, policy, route, described } = passage;
  const plan = caller && policy.plan(caller.plan);
  const quoted = quote(described, route, plan, choice);
  if (quoted instanceof Refusal) return quoted;
  const send = sendWithinPlan(passage, plan?.models);
  if (send instanceof Refusal) return send;
  const trafficClass = classOf(passage, plan, choice.upstream, queueOptions);
  return new Leg({ ...passage, send, plan, queueOptions, choice, quoted, trafficClass, paidCalls });
}

function mayFallBack({ exchange, body, described }: Passage, { kind, answer }: LegResult): boolean {
  if (kind !== "failed") return kind === "shed";
  // A model's answer has no effect but its cost, so another may always be asked.
  return body.canResend && (described.generation !== undefined || canRepeat(exchange, answer));
}

function describeFallback({ upstream, model, outputTokensMax }: Target, first: Target): string {
  const text = (name: string): string => JSON.stringify(toHeaderValue(name));
  const changes = [
    upstream !== first.upstream && `upstream=${text(upstream.name)}`,
    model !== undefined && `model=${text(model)}`,
    outputTokensMax !== undefined && `max_output=${outputTokensMax}`,
  ];
  return changes.filter(Boolean).join(", ");
}

/** Tries the route's fallbacks in order, for as long as each is shed or fails. */
async function fallBack(
  passage: Passage,
  queueOptions: QueueOptions,
  first: Tried,
): Promise<Tried> {
  const { exchange, route } = passage;
  let last = first;
  // A request that reached an upstream stays charged, and is not charged again.
  const paidCalls = first.leg.attempts > 0 ? [...first.leg.order.quoted.calls] : [];
  for (const choice of route.choices.slice(1)) {
    if (!mayFallBack(passage, last) || (patienceMsOf(last.leg.order) ?? 1) <= 0) break;
    // The app's handlers can be run once only, and the proxy is one of them.
    if (choice.upstream.isHost && exchange.attempts > 0) continue;
    const leg = planLeg(passage, queueOptions, choice, [...paidCalls]);
    if (leg instanceof Refusal) continue;
    await last.leg.abandon();
    const { readings } = exchange;
    const result = await leg.run();
    if (leg.attempts > 0) paidCalls.push(...leg.order.quoted.calls);
    // The caller did not ask for this choice, so its own limits on it are not the news.
    if (result.kind === "declined") {
      await leg.abandon();
      exchange.readings = readings;
      continue;
    }
    discard(last.answer);
    last = { ...result, leg };
    if (leg.attempts === 0) exchange.addedHeaders.delete("sluice-fallback");
    else
      exchange.addedHeaders.set(
        "sluice-fallback",
        describeFallback(choice, first.leg.order.choice),
      );
  }
  return last;
}

/** The gateway's id takes the place of the upstream's, which is the one that its support asks for. */
function noteUpstreamRequestId({ exchange, route }: Passage, { headers }: Response): void {
  for (const name of isLlmProtocol(route.protocol) ? REQUEST_ID_HEADERS : ["x-request-id"]) {
    const id = headers.get(name)?.slice(0, NAME_CHARS_MAX);
    if (!id || id === exchange.id) continue;
    exchange.addedHeaders.set("sluice-upstream-request-id", id);
    exchange.note({ upstream_request_id: id });
    return;
  }
}

/** Admits a routed request, gets an answer from one of its route's choices, and delivers it. */
export async function pass(passage: Passage): Promise<Response> {
  const { exchange, route, described, body } = passage;
  body.forgetJson();
  exchange.call = described.calls[0];
  const queueOptions = readQueueOptions(exchange.headers, route.upstream);
  if (queueOptions instanceof Refusal) return answerRefusal(exchange, queueOptions);
  const first = planLeg(passage, queueOptions, route.choices[0], []);
  if (first instanceof Refusal) {
    await confirmPlan(passage.env, passage.policy, passage.caller);
    return answerRefusal(exchange, first);
  }

  const { leg, answer } = await fallBack(passage, queueOptions, {
    ...(await first.run()),
    leg: first,
  });
  const { attempts } = exchange;
  if (attempts === 0 && answer instanceof Refusal && answer.isShed)
    await sendEssential(first.order);
  exchange.call = leg.order.quoted.calls[0];
  body.release();
  if (attempts > 1) exchange.addedHeaders.set("sluice-attempts", String(attempts));
  exchange.note({
    upstream: leg.order.choice.upstream.name,
    attempts,
    fallback: exchange.addedHeaders.get("sluice-fallback"),
  });

  if (answer instanceof Response) noteUpstreamRequestId(passage, answer);
  const delivered =
    answer instanceof Refusal ? answer : await deliver(leg, await screenFailure(leg.order, answer));
  // The upstream has done the work, though its answer is refused.
  if (delivered !== answer && delivered instanceof Refusal && !isIdempotent(exchange))
    exchange.addedHeaders.set("x-should-retry", "false");
  return delivered instanceof Refusal
    ? answerRefusal(exchange, delivered, leg.isUsersOwn(delivered))
    : delivered;
}
