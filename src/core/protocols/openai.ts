import { llmProtocol, type ErrorDetails } from "./llm/dialect.ts";
import { request } from "./openai/fields.ts";
import { ids } from "./openai/ids.ts";
import { endpointOf } from "./openai/request.ts";
import { eventShape, summarizeEvent } from "./openai/usage.ts";
import { formatEvent } from "./protocol.ts";

function errorType({ status, code }: ErrorDetails): string {
  if (code === "balance_exhausted") return "insufficient_quota";
  if (status === 429) return "rate_limit_error";
  return status >= 500 ? "server_error" : "invalid_request_error";
}

/** OpenAI's API, Azure's deployment paths, and the servers that copy them. */
export const openai = llmProtocol({
  endpointOf,
  request,
  isCacheApart: false,
  eventShape,
  summarizeEvent,
  ids,
  errorBody: (error) => ({
    error: { message: error.message, type: errorType(error), param: null, ...error.fields },
  }),
  // Most clients raise on `error`. Those that go by the Responses API's types need its own members.
  streamError: (body, { code, message }) =>
    formatEvent("sse", { ...body, type: "error", code, message, param: null, sequence_number: 0 }),
  quotaFields: ({ meter, limit, remaining, fullMs }) => ({
    [`x-ratelimit-limit-${meter}`]: String(limit),
    [`x-ratelimit-remaining-${meter}`]: String(remaining),
    [`x-ratelimit-reset-${meter}`]: fullMs === undefined ? undefined : `${fullMs / 1000}s`,
  }),
});
