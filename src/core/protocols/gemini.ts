import type { JsonRecord } from "../../lib/util/json.ts";
import { request } from "./gemini/fields.ts";
import { ids } from "./gemini/ids.ts";
import { endpointOf } from "./gemini/request.ts";
import { eventShape, summarizeEvent } from "./gemini/usage.ts";
import { llmProtocol, type ErrorDetails } from "./llm/dialect.ts";
import { formatEvent } from "./protocol.ts";

const STATUSES = new Map([
  [401, "UNAUTHENTICATED"],
  [403, "PERMISSION_DENIED"],
  [404, "NOT_FOUND"],
  [429, "RESOURCE_EXHAUSTED"],
  [500, "INTERNAL"],
  [504, "DEADLINE_EXCEEDED"],
]);

function errorBody(error: ErrorDetails): JsonRecord {
  const { status: code, code: reason, message, requestId, fields } = error;
  const type = (name: string): JsonRecord => ({
    "@type": `type.googleapis.com/google.rpc.${name}`,
  });
  const { retry_after_ms: waitMs, "violated-policies": violated } = fields;
  const metadata = {
    request_id: requestId,
    violated_policies: Array.isArray(violated) ? violated.join() : undefined,
  };
  const details = [
    { ...type("ErrorInfo"), reason, domain: "sluicegate", metadata },
    ...(typeof waitMs === "number"
      ? [{ ...type("RetryInfo"), retryDelay: `${waitMs / 1000}s` }]
      : []),
  ];
  const status = STATUSES.get(code) ?? (code >= 500 ? "UNAVAILABLE" : "INVALID_ARGUMENT");
  return { error: { code, message, status, details } };
}

/** Google's Gemini API, also under Vertex AI's paths. */
export const gemini = llmProtocol({
  endpointOf,
  request,
  isCacheApart: false,
  eventShape,
  summarizeEvent,
  ids,
  errorBody,
  // Google's client for Java raises only on the event, and those for Go and .NET only on the bare line.
  streamError: (body) => formatEvent("sse", body) + formatEvent("ndjson", body),
});
