import { request } from "./anthropic/fields.ts";
import { ids } from "./anthropic/ids.ts";
import { endpointOf } from "./anthropic/request.ts";
import { eventShape, summarizeEvent } from "./anthropic/usage.ts";
import { llmProtocol } from "./llm/dialect.ts";

const ERROR_TYPES = new Map([
  [401, "authentication_error"],
  [403, "permission_error"],
  [404, "not_found_error"],
  [413, "request_too_large"],
  [429, "rate_limit_error"],
  [503, "overloaded_error"],
  [504, "timeout_error"],
]);

/** Anthropic's Messages API. */
export const anthropic = llmProtocol({
  endpointOf,
  request,
  isCacheApart: true,
  eventShape,
  summarizeEvent,
  ids,
  errorBody({ status, message, requestId, fields }) {
    const type = ERROR_TYPES.get(status) ?? (status >= 500 ? "api_error" : "invalid_request_error");
    return { type: "error", error: { type, message, ...fields }, request_id: requestId };
  },
  errorEvent: "error",
  requestIdHeader: "request-id",
  quotaFields: ({ meter, limit, remaining, fullMs }, nowMs) => ({
    [`anthropic-ratelimit-${meter}-limit`]: String(limit),
    [`anthropic-ratelimit-${meter}-remaining`]: String(remaining),
    [`anthropic-ratelimit-${meter}-reset`]:
      fullMs === undefined ? undefined : (new Date(nowMs + fullMs).toJSON() ?? undefined),
  }),
});
