import type { Refusal, RefusalCode } from "../../../lib/http/refusal.ts";
import type { JsonRecord } from "../../../lib/util/json.ts";
import { STREAM_FAILURES, streamFailureStatus } from "../../streams/failure.ts";
import type { ErrorBody, ErrorFormat } from "../protocol.ts";
import type { Id, RpcRequest } from "./message.ts";

/**
 * The refusals that have a JSON-RPC code. Other refusals use their HTTP status, which lies outside
 * the range that JSON-RPC reserves.
 */
const RPC_CODES: Partial<Record<RefusalCode, number>> = {
  broken_json: -32700,
  bad_request: -32600,
  header_mismatch: -32020,
};

/**
 * Writes a JSON-RPC response. One that answers no request has no id: MCP, unlike plain JSON-RPC,
 * forbids a null one.
 */
function writeResponse(request: RpcRequest | undefined, outcome: JsonRecord): string {
  const id = request ? `"id":${request.idText},` : "";
  return `{"jsonrpc":"2.0",${id}${JSON.stringify(outcome).slice(1)}`;
}

function rpcError(refusal: Refusal, requestId: string): JsonRecord {
  const code = RPC_CODES[refusal.code] ?? refusal.status;
  return { error: { code, message: refusal.message, data: refusal.fields(requestId) } };
}

/**
 * A refusal as a tool's result. That is shown to the model, which can then wait or do something
 * else.
 */
function toolError(refusal: Refusal, requestId: string, revision: string): JsonRecord {
  const result = {
    resultType: revision >= "2026-07-28" ? "complete" : undefined,
    content: [{ type: "text", text: refusal.message }],
    isError: true,
    _meta: { "sluicegate/refusal": refusal.fields(requestId) },
  };
  return { result };
}

/**
 * The requests that still await an answer. Two large ids may parse to one number. Then both count
 * as unanswered until each has had an answer.
 */
function unanswered(requests: readonly RpcRequest[], answered: readonly Id[]): RpcRequest[] {
  return requests.filter(
    ({ id }) =>
      answered.filter((it) => it === id).length < requests.filter((it) => it.id === id).length,
  );
}

export function createErrorFormat(
  requests: readonly RpcRequest[],
  isBatch: boolean,
  revision?: string,
): ErrorFormat {
  // The official client takes a 200 or a 429 without a result for a server of an older revision.
  const isProbe = !isBatch && requests[0]?.method === "server/discover";
  const reply = (outcomeOf: (method?: string) => JsonRecord): ErrorBody => {
    const responses = requests.map((request) => writeResponse(request, outcomeOf(request.method)));
    const [first = writeResponse(undefined, outcomeOf())] = responses;
    const body = isBatch && responses.length > 0 ? `[${responses.join(",")}]` : first;
    return { contentType: "application/json", body };
  };
  return {
    refusal: (refusal, requestId) => ({
      ...reply(() => rpcError(refusal, requestId)),
      ...(isProbe && refusal.isShed && { status: 503 }),
    }),
    inBand(refusal, requestId) {
      if (requests.length === 0 || revision === undefined || isProbe) return undefined;
      return reply((method) =>
        method === "tools/call"
          ? toolError(refusal, requestId, revision)
          : rpcError(refusal, requestId),
      );
    },
    streamError({ failure, format, requestId, findings }) {
      const waiting = unanswered(requests, findings.answered ?? []);
      const error = {
        code: streamFailureStatus(failure),
        message: STREAM_FAILURES[failure],
        data: { code: failure, request_id: requestId },
      };
      return (waiting.length > 0 ? waiting : [undefined])
        .map((request) => writeResponse(request, { error }))
        .map((json) => (format === "ndjson" ? `${json}\n` : `data: ${json}\n\n`))
        .join("");
    },
  };
}
