import {
  acceptedStreamFormat,
  declaredLength,
  isWebSocketUpgrade,
  type Head,
} from "../../lib/http/head.ts";
import type { JsonBody } from "../../lib/http/json-body.ts";
import { itemTexts } from "../../lib/http/json-edit.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import { asName } from "../../lib/util/json.ts";
import { MIB } from "../../lib/util/units.ts";
import { CONTROL_BURST } from "../limits/control-allowance.ts";
import type { Call } from "../limits/descriptor.ts";
import { describeByHead } from "./http.ts";
import { createErrorFormat } from "./mcp/error-format.ts";
import { createInspector } from "./mcp/inspector.ts";
import {
  BATCH_MESSAGES_MAX,
  checkMessage,
  isControlRequest,
  isEssentialMessage,
  readHeader,
  readMessage,
  readRequest,
  workOf,
} from "./mcp/message.ts";
import type { Description, Protocol } from "./protocol.ts";

const errorFormat = createErrorFormat([], false);
const TWO_SESSIONS = new Refusal("bad_request", "The request names two sessions.");

/**
 * Picks messages out of a batch. It reads the batch again, so that a request holds no second copy
 * of it while it waits.
 */
function pickFromBatch(positions: readonly number[]): Description["essentialBody"] {
  return (text) => {
    const items = itemTexts(text);
    return `[${positions.map((position) => items[position]).join(",")}]`;
  };
}

/** What a control message costs: one for each MiB of its body, but never more than a full allowance. */
function controlCostOf({ headers }: Head, { abridged }: JsonBody): number {
  return abridged
    ? Math.min(Math.ceil((declaredLength(headers) ?? Infinity) / MIB), CONTROL_BURST)
    : 1;
}

/** Describes a request without a message: a listener's GET, or the DELETE that ends a session. */
function describeBodiless(head: Head, session: string | undefined): Description {
  const description = describeByHead(head, errorFormat);
  const idlePool = head.headers.has("last-event-id") ? "resumed" : "listener";
  const call: Call = {
    work: "none",
    controlCost: head.method === "DELETE" && session !== undefined ? 1 : undefined,
    slotPool: description.stream === "subscription" ? idlePool : undefined,
  };
  return { ...description, calls: [call], session };
}

function describe(head: Head, body: JsonBody | undefined): Description | Refusal {
  const { headers, url } = head;
  if (isWebSocketUpgrade(head)) {
    return new Refusal("bad_request", "MCP over WebSocket cannot be limited; use Streamable HTTP.");
  }
  const inQuery = ["sessionId", "session_id"].flatMap((name) => url.searchParams.getAll(name));
  const inHeader = readHeader(headers, "mcp-session-id");
  const [session, other] = new Set([...inQuery, inHeader ?? []].flat());
  const sessionRefusal = other === undefined ? undefined : TWO_SESSIONS;
  if (!body) return sessionRefusal ?? describeBodiless(head, session);

  const isBatch = Array.isArray(body.value);
  const items: unknown[] = isBatch ? body.value : [body.value];
  if (items.length === 0 || items.length > BATCH_MESSAGES_MAX) {
    return new Refusal("bad_request", `A batch holds 1 to ${BATCH_MESSAGES_MAX} messages.`);
  }
  const texts = isBatch ? itemTexts(body.text) : [body.text];
  const requests = texts.map((text, at) => readRequest(items[at], text));
  const read = items.map((item, at) => readMessage(item, requests[at]));
  const waiting = requests.filter((request) => request !== undefined);
  const refusal =
    sessionRefusal ??
    read.map((it) => (it instanceof Refusal ? it : checkMessage(it, headers))).find(Boolean);
  if (refusal && waiting.length === 0) return refusal;
  const messages = read.flatMap((message) => (message instanceof Refusal ? [] : message));

  // In 2024-11-05 the answer comes on the GET stream, and the client ignores the body of a 200.
  const isOldTransport = inQuery.length > 0 && acceptedStreamFormat(head) === undefined;
  const revision = isOldTransport ? undefined : (headers.get("mcp-protocol-version") ?? "");
  const isPost = head.method === "POST";
  const essential = isPost ? messages.filter(isEssentialMessage) : [];
  const controlCost = controlCostOf(head, body);
  const calls = messages
    .filter((message) => !essential.includes(message))
    .map(({ method, name }): Call => ({
      rpc: method,
      work: workOf(method),
      tool: method === "tools/call" ? (asName(name) ?? "") : undefined,
      controlCost: isPost && isControlRequest(method) ? controlCost : undefined,
      slotPool: method === "subscriptions/listen" ? "listener" : undefined,
    }));
  // A listener gives its `concurrent` slots back early, and must not do so for work beside it.
  const isListener = calls.length > 0 && calls.every(({ slotPool }) => slotPool);
  const isAnnounced = calls.some(({ rpc, slotPool }) => rpc === "tools/call" || slotPool);
  const stream = isListener ? "subscription" : isAnnounced ? "announced" : "none";
  return {
    calls: [...calls, ...essential.map((): Call => ({ work: "none", controlCost }))],
    session,
    stream: isOldTransport ? "none" : stream,
    essentialBody:
      calls.length > 0 && essential.length > 0
        ? pickFromBatch(essential.map((message) => messages.indexOf(message)))
        : undefined,
    errorFormat: createErrorFormat(waiting, isBatch, revision),
    fault: refusal,
  };
}

export const mcp: Protocol = {
  errorFormat,
  needsBody: ({ method }, hasBody) => method === "POST" || hasBody,
  describe,
  createInspector,
};
