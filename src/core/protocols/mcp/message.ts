import { memberText } from "../../../lib/http/json-edit.ts";
import { refuseMiscasedKey } from "../../../lib/http/miscased.ts";
import { Refusal } from "../../../lib/http/refusal.ts";
import { detach, fromBase64, toText } from "../../../lib/util/bytes.ts";
import { isRecord, type JsonRecord } from "../../../lib/util/json.ts";
import type { Call } from "../../limits/descriptor.ts";

export const BATCH_MESSAGES_MAX = 100;
const ID_CHARS_MAX = 1024;

/** The parameter that the `Mcp-Name` header repeats, by method. */
const NAME_PARAMETERS = new Map([
  ["tools/call", "name"],
  ["prompts/get", "name"],
  ["resources/read", "uri"],
  ["tasks/get", "taskId"],
  ["tasks/update", "taskId"],
  ["tasks/cancel", "taskId"],
]);

const HOUSEKEEPING =
  /^(?:initialize|ping|server\/discover|subscriptions\/listen|notifications\/.*|tasks\/(?:get|result|update|cancel)|.*\/list)$/;

export type Id = string | number;

/** A message that expects an answer. It has none of its parameters, as a long stream keeps it in memory. */
export interface RpcRequest {
  readonly method: string | undefined;
  readonly id: Id;
  /** The id as the client wrote it. Parsing rounds 12345678901234567890, and turns 1.0 into 1. */
  readonly idText: string;
}

export interface Message {
  readonly json: JsonRecord;
  /** The message's method. Absent in a response. */
  readonly method: string | undefined;
  readonly name: unknown;
}

export function isId(id: unknown): id is Id {
  return typeof id === "number" || (typeof id === "string" && id.length <= ID_CHARS_MAX);
}

export function isResponse(json: unknown): json is JsonRecord {
  return isRecord(json) && !("method" in json) && ("result" in json || "error" in json);
}

/**
 * Reads a request's method and id, even from a message that is otherwise bad, so that its refusal
 * reaches the call that waits.
 */
export function readRequest(json: unknown, text: string): RpcRequest | undefined {
  if (!isRecord(json) || !("method" in json) || !isId(json.id)) return undefined;
  const idText = memberText(text, "id") ?? "";
  if (typeof json.id === "number" && idText.length > ID_CHARS_MAX) return undefined;
  const method = typeof json.method === "string" ? json.method : undefined;
  // A copy, as a slice would keep the whole body alive.
  return { method, id: json.id, idText: detach(idText) };
}

/** Reads one JSON-RPC message. `request` is what `readRequest` made of the same message. */
export function readMessage(json: unknown, request: RpcRequest | undefined): Message | Refusal {
  if (!isRecord(json)) return new Refusal("bad_request", "A JSON-RPC message must be an object.");
  const params = isRecord(json.params) ? json.params : {};
  const miscased =
    refuseMiscasedKey(json, ["id", "method", "params", "result", "error"]) ??
    refuseMiscasedKey(params, ["name"]);
  if (miscased) return miscased;
  if (isResponse(json)) return { json, method: undefined, name: undefined };

  const { method, id } = json;
  if (typeof method !== "string") {
    return new Refusal("bad_request", "A JSON-RPC message needs a method, a result or an error.");
  }
  if (id !== undefined && !request) {
    const rule = `An id is a number or a string, of up to ${ID_CHARS_MAX} characters.`;
    return new Refusal("bad_request", rule);
  }
  return { json, method, name: params[NAME_PARAMETERS.get(method) ?? ""] };
}

/**
 * Reads a header without its trailing spaces. HTTP does not count the spaces around a value, but
 * the runtime leaves those at its end.
 */
export function readHeader(headers: Headers, name: string): string | undefined {
  const value = headers.get(name);
  if (value === null) return undefined;
  // Not `trim`, which would also take a no-break space that belongs to a name.
  let end = value.length;
  while (value[end - 1] === " " || value[end - 1] === "\t") end--;
  return value.slice(0, end);
}

function decodeNameHeader(value: string): string | undefined {
  const [, base64] = /^=\?base64\?(.*)\?=$/.exec(value) ?? [];
  if (base64 === undefined) return value;
  try {
    return toText(fromBase64(base64));
  } catch {
    return undefined;
  }
}

/**
 * Refuses a message that its headers contradict. The limits go by the body. A server or balancer
 * that goes by the headers must see the same.
 */
export function checkMessage({ method, name }: Message, headers: Headers): Refusal | undefined {
  if (method === "tools/call" && typeof name !== "string") {
    return new Refusal("bad_request", "tools/call needs the tool's name as text in params.name.");
  }
  const methodHeader = readHeader(headers, "mcp-method");
  const nameHeader = readHeader(headers, "mcp-name");
  if (methodHeader !== undefined && methodHeader !== method) {
    return new Refusal("header_mismatch", "The Mcp-Method header disagrees with the body.");
  }
  const hasName = NAME_PARAMETERS.has(method ?? "");
  if (nameHeader !== undefined && hasName && decodeNameHeader(nameHeader) !== name) {
    return new Refusal("header_mismatch", "The Mcp-Name header disagrees with the body.");
  }
  return undefined;
}

/**
 * Whether a message is a response or a cancellation. Shedding one would leave the server working,
 * or waiting, for nothing.
 */
export function isEssentialMessage({ json, method }: Message): boolean {
  const { jsonrpc, id } = json;
  if (jsonrpc !== "2.0") return false;
  if (method === undefined) return isId(id) || ((id ?? null) === null && "error" in json);
  return method === "notifications/cancelled" && id === undefined;
}

/**
 * Whether a request counts as a control message. Refusing a cancellation leaves a task running, and
 * refusing discovery makes a client downgrade.
 */
export function isControlRequest(method = ""): boolean {
  return method === "tasks/cancel" || method === "server/discover";
}

/**
 * How much work a method is. A tenant whose budget is spent must still be able to connect, and to
 * fetch or end what it has paid for.
 */
export function workOf(method = ""): Call["work"] {
  if (method === "tools/call") return "full";
  return HOUSEKEEPING.test(method) ? "none" : "light";
}
