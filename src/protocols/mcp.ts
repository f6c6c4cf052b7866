import {
  acceptedStreamFormat,
  declaredLength,
  isWebSocketUpgrade,
  type Head,
} from "../http/head.ts";
import type { JsonBody } from "../http/json-body.ts";
import { asName } from "../http/json.ts";
import { Refusal } from "../http/refusal.ts";
import { CONTROL_BURST } from "../limits/control-allowance.ts";
import type { Call } from "../policy/facts.ts";
import { MIB } from "../policy/units.ts";
import { describeByHead } from "./http.ts";
import { createInspector } from "./mcp/inspector.ts";
import {
  BATCH_MESSAGES_MAX,
  checkMessage,
  isControlRequest,
  isEssential,
  readMessage,
  workOf,
  type Message,
} from "./mcp/message.ts";
import { createVoice } from "./mcp/voice.ts";
import { SSE_HEARTBEAT, type Description, type Protocol } from "./protocol.ts";

const voice = createVoice([], false);

/** Reads the batch again, so that a request holds no second copy of it while it waits. */
function pickFromBatch(positions: readonly number[]): Description["essentialBody"] {
  return (text) => {
    const items = JSON.parse(text) as unknown[];
    return JSON.stringify(positions.map((position) => items[position]));
  };
}

/** A control message costs one for each MiB of its body, but never more than a full allowance. */
function controlCostOf({ headers }: Head, { abridged }: JsonBody): number {
  return abridged
    ? Math.min(Math.ceil((declaredLength(headers) ?? Infinity) / MIB), CONTROL_BURST)
    : 1;
}

function describe(head: Head, body: JsonBody | undefined): Description | Refusal {
  const { headers, url } = head;
  if (isWebSocketUpgrade(head)) {
    return new Refusal("bad_request", "MCP over WebSocket cannot be limited; use Streamable HTTP.");
  }
  const inQuery = ["sessionId", "session_id"].flatMap((name) => url.searchParams.getAll(name));
  const [session, other] = new Set([...inQuery, headers.get("mcp-session-id") ?? []].flat());
  if (other !== undefined) return new Refusal("bad_request", "The request names two sessions.");
  if (!body) {
    const endsSession = head.method === "DELETE" && session !== undefined;
    const call: Call = { work: "none", controlCost: endsSession ? 1 : undefined };
    return { ...describeByHead(head, voice), calls: [call], session };
  }

  const isBatch = Array.isArray(body.value);
  const items: unknown[] = isBatch ? body.value : [body.value];
  if (items.length === 0 || items.length > BATCH_MESSAGES_MAX) {
    return new Refusal("bad_request", `A batch holds 1 to ${BATCH_MESSAGES_MAX} messages.`);
  }
  const messages: Message[] = [];
  for (const message of items.map(readMessage)) {
    if (message instanceof Refusal) return message;
    messages.push(message);
  }

  // In 2024-11-05 the answer comes on the GET stream, and the client ignores the body of a 200.
  const isOldTransport = inQuery.length > 0 && acceptedStreamFormat(head) === undefined;
  const revision = isOldTransport ? undefined : (headers.get("mcp-protocol-version") ?? "");
  const isPost = head.method === "POST";
  const essential = isPost ? messages.filter(isEssential) : [];
  const controlCost = controlCostOf(head, body);
  const calls = messages
    .filter((message) => !essential.includes(message))
    .map(({ method, name }): Call => ({
      rpc: method,
      work: workOf(method),
      tool: method === "tools/call" ? (asName(name) ?? "") : undefined,
      controlCost: isPost && isControlRequest(method) ? controlCost : undefined,
    }));
  const has = (method: string): boolean =>
    !isOldTransport && calls.some(({ rpc }) => rpc === method);
  return {
    calls: [...calls, ...essential.map((): Call => ({ work: "none", controlCost }))],
    session,
    stream: has("tools/call") ? "announced" : has("subscriptions/listen") ? "standing" : "none",
    essentialBody:
      calls.length > 0 && essential.length > 0
        ? pickFromBatch(essential.map((message) => messages.indexOf(message)))
        : undefined,
    voice: createVoice(messages, isBatch, revision),
    fault: messages.map((message) => checkMessage(message, headers)).find(Boolean),
  };
}

export const mcp: Protocol = {
  voice,
  sseHeartbeat: SSE_HEARTBEAT,
  needsBody: ({ method }, hasBody) => method === "POST" || hasBody,
  describe,
  createInspector,
};
