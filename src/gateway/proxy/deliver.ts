import { REQUEST_ID_HEADERS } from "../../core/protocols/llm/provider-headers.ts";
import { isLlmProtocol } from "../../core/protocols/protocol.ts";
import { isIdempotent } from "../../core/scheduler/classify-response.ts";
import { codingOf } from "../../lib/http/content-coding.ts";
import { streamFormatOf } from "../../lib/http/head.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import { NAME_CHARS_MAX } from "../../lib/util/names.ts";
import { splitPrefix } from "../../lib/util/pattern.ts";
import type { Route } from "../../policy/policy.ts";
import type { Admission } from "../admission/admission.ts";
import { declined, mergeLimits, type NotAdmitted } from "../admission/limit-refusal.ts";
import { writtenCap } from "../admission/quote.ts";
import { idSourceOf, madeIdsOf } from "../admission/provider-state.ts";
import { refuse, wordingOf, type Reply } from "../request/reply.ts";
import { isDiscovery } from "../routing/discovery.ts";
import type { Operation } from "../routing/operation.ts";
import { NO_ROUTE } from "../routing/routing.ts";
import type { RequestContext } from "./context.ts";
import { deliverPlain, type BodyRecorder } from "./deliver-plain.ts";
import { deliverSocket } from "./deliver-socket.ts";
import { deliverStream } from "./deliver-stream.ts";
import { describeFallback, type Chosen } from "./fallbacks.ts";
import { screenFailure } from "./provider-failure.ts";
import { scanBody, scanUndelivered, settleAtFinalEvent } from "./scanning.ts";
import { sniff } from "./sniff.ts";

const COMPRESSED_STREAM = new Refusal(
  "upstream_unreachable",
  "The upstream compressed its stream in a way that was not asked for.",
);

/** A request's response, and how it came about. */
export interface Delivered extends Pick<Chosen, "attempts" | "outcome" | "limits"> {
  readonly response: Response;
  /** The gateway's own refusal, if that is what the response holds. */
  readonly refusal?: Refusal;
}

/** What a route's cache adds to the delivery of an upstream's answer. */
interface Caching {
  readonly cacheStatus: string;
  readonly recorder: BodyRecorder | undefined;
}

/** The upstream's id of the call, which its support asks for. The gateway's id takes its header. */
function upstreamIdOf(route: Route, headers: Headers, ownId: string): string | undefined {
  for (const name of isLlmProtocol(route.protocol) ? REQUEST_ID_HEADERS : ["x-request-id"]) {
    const id = headers.get(name)?.slice(0, NAME_CHARS_MAX);
    if (id && id !== ownId) return id;
  }
  return undefined;
}

/** Sends the upstream's response on as a plain body, a stream or a WebSocket, holding only the slots that it needs. */
async function deliverResponse(
  admission: Admission,
  answer: Response,
  reply: Reply,
  recorder: BodyRecorder | undefined,
): Promise<Response | NotAdmitted> {
  const { costMeter, priced, gateway } = admission;
  const { route, description, caller } = priced.operation;
  const { head } = reply;
  const { response, format } =
    !answer.webSocket && costMeter.readsUsage && codingOf(answer.headers, head) !== "opaque"
      ? await sniff(answer, admission)
      : { response: answer, format: streamFormatOf(answer.headers.get("content-type")) };
  const { webSocket } = response;
  // A range may begin and end inside an event.
  const isEvents = format && response.status !== 206 && response.body && head.method !== "HEAD";
  if (!webSocket && !isEvents) {
    admission.release("streams");
    const scanner = scanBody(admission);
    const beforeLastByte =
      scanner &&
      ((): Promise<unknown> | undefined => {
        const madeIds = madeIdsOf(priced, scanner.madeIds());
        return madeIds && admission.finishWith(madeIds);
      });
    const { usageWait } = costMeter;
    const { stallMs } = route.stream;
    return deliverPlain(reply, response, { stallMs, scanner, usageWait, beforeLastByte, recorder });
  }

  // A server that ignores the end of the path must not open its stream without credentials.
  if (!webSocket && isDiscovery(head, route)) return declined(NO_ROUTE);
  const isCompressed = !webSocket && codingOf(response.headers, head) === "opaque";
  const grant = isCompressed ? declined(COMPRESSED_STREAM) : await admission.openStream();
  if (grant.kind !== "granted") {
    scanUndelivered(admission, response);
    return grant;
  }
  if (webSocket || description.stream === "subscription") admission.release("concurrent");
  const limits = mergeLimits(reply.limits ?? [], grant.limits);
  if (webSocket || !format)
    return deliverSocket({ admission, grant, reply: { ...reply, limits } }, response);

  const channel = {
    reply: { ...reply, limits },
    telemetry: gateway.telemetry,
    tenant: caller?.tenant ?? "",
    permit: grant.relay,
  };
  const [strippedPrefix, path] = splitPrefix(head.url.pathname, route.strippedSegments);
  const addedPrefix = priced.target.upstream.basePath;
  const hidesUsage = description.generation?.hidesUsage;
  const context = { upstreamPath: addedPrefix + path, addedPrefix, strippedPrefix, hidesUsage };
  const { protocol, stream: options } = route;
  const modelCall = isLlmProtocol(protocol)
    ? {
        idSource: idSourceOf(priced),
        settle: () => settleAtFinalEvent(admission),
        resume: () => admission.resumeStream(),
      }
    : undefined;
  const spec = { protocol, format, options, context };
  return deliverStream({ ...channel, modelCall }, response, spec, costMeter);
}

/** Refuses, and keeps the wording if the Worker would refuse the next such request too. */
function deliverRefusal(
  { gateway, inbound, scope, askHost }: RequestContext,
  operation: Operation,
  reply: Reply,
  refusal: Refusal,
  { refused, isUsersOwn }: Chosen,
): Response {
  const response = refuse(reply, refusal, isUsersOwn);
  // The host may name a caller by anything at all.
  if (!refused?.refusesAgain || askHost || operation.mode !== "request") return response;
  gateway.repeats.keep(inbound, operation, Date.now(), {
    refusal,
    wording: wordingOf(response, reply, refusal, isUsersOwn),
    notes: scope.notes,
    logFields: scope.logFields,
    refusesAgain: refused.refusesAgain,
    isByPath: refused.varies === "path",
    trustedUntilMs: gateway.identifier.trustedUntilMs(inbound, operation.route),
  });
  return response;
}

/** Answers the caller with the chosen try. Its admission is settled when the last byte has gone. */
export async function deliver(
  context: RequestContext,
  operation: Operation,
  chosen: Chosen,
  caching?: Caching,
): Promise<Delivered> {
  const { inbound, scope } = context;
  const { route } = operation;
  const { errorFormat } = operation.description;
  const { answer, admission, target, attempts, outcome, limits, isWithheld } = chosen;
  inbound.body.noteAnswered();
  const fallback = describeFallback(chosen, route.targets[0]);
  const id = answer instanceof Response ? upstreamIdOf(route, answer.headers, scope.id) : undefined;
  if (admission) scope.note({ call: admission.priced.quote.calls[0] });
  scope.addToLog({ upstream: target.upstream.name, attempts, fallback, upstream_request_id: id });
  // This 503 names a wait, which tells a client that the work was not done.
  const isCutShort = scope.interruption === "limiter_unavailable" && attempts > 0;
  const headers = {
    "x-should-retry": isCutShort && !isIdempotent(inbound) ? "false" : undefined,
    "sluice-upstream":
      route.targets[0].pool && admission?.ownAttempts ? target.upstream.name : undefined,
    "sluice-fallback": fallback,
    "sluice-max-output": admission?.ownAttempts
      ? writtenCap(admission.priced.quote)?.toString()
      : undefined,
    "sluice-attempts": attempts > 1 ? String(attempts) : undefined,
    "sluice-upstream-request-id": id,
    "cache-status": caching?.cacheStatus,
  };
  const reply = { scope, head: inbound, route, errorFormat, limits, headers };
  if (answer instanceof Refusal)
    return {
      attempts,
      outcome,
      limits,
      refusal: answer,
      response: deliverRefusal(context, operation, reply, answer, chosen),
    };
  if (!admission) throw new Error("An upstream answered a request that was not admitted");

  const isFailure = answer.status >= 400 && !isWithheld;
  const screened = isFailure ? await screenFailure(admission, answer) : answer;
  const sent = await deliverResponse(admission, screened, reply, caching?.recorder);
  if (sent instanceof Response) return { attempts, outcome, limits, response: sent };
  // The upstream has done the work, though its answer is refused.
  const noRetry = { ...headers, "x-should-retry": isIdempotent(inbound) ? undefined : "false" };
  const refusing = { ...reply, limits: mergeLimits(limits, sent.limits), headers: noRetry };
  const { refusal, isUsersOwn } = sent;
  return { attempts, outcome, limits, refusal, response: refuse(refusing, refusal, isUsersOwn) };
}
