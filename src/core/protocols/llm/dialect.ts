import { isWebSocketUpgrade, type Head } from "../../../lib/http/head.ts";
import { Refusal } from "../../../lib/http/refusal.ts";
import type { JsonRecord } from "../../../lib/util/json.ts";
import { STREAM_FAILURES, streamFailureStatus } from "../../streams/failure.ts";
import { formatEvent, type ErrorFormat, type Protocol } from "../protocol.ts";
import { BodyScanner } from "./body-scanner.ts";
import type { RequestGrammar } from "./grammar.ts";
import { AnswerInspector, type AnswerGrammar } from "./inspector.ts";
import { replaceQuotaHeaders, type QuotaFields } from "./quota-headers.ts";
import { isObjectBody, readModelRequest, type LlmEndpoint } from "./request.ts";

/** A refusal or a stream's failure, to be put in a provider's shape. */
export interface ErrorDetails {
  readonly status: number;
  readonly code: string;
  readonly message: string;
  readonly requestId: string;
  readonly fields: JsonRecord;
}

/** All that differs between LLM providers. */
export interface Dialect extends AnswerGrammar {
  /**
   * The endpoint for a POST to this path, if it can be metered. `body` is absent until it has been
   * read.
   */
  endpointOf(path: string, head: Head, body?: JsonRecord): LlmEndpoint | undefined;
  readonly request: RequestGrammar;
  errorBody(error: ErrorDetails): JsonRecord;
  /** The name that the provider's SDK wants on an error event. */
  readonly errorEvent?: string;
  /** The end of a failed SSE stream, where one event that holds `body` is not enough. */
  streamError?(body: JsonRecord, error: ErrorDetails): string;
  readonly requestIdHeader?: string;
  readonly quotaFields?: QuotaFields;
}

/** Finds where a server could end the path, before the part that was matched. */
const PATH_CUT = /;|%(?:3b|3f|23|00)/i;
const NOT_METERED = new Refusal(
  "no_route",
  "The gateway does not offer this endpoint, as it cannot meter it.",
);

function createErrorFormat(dialect: Dialect): ErrorFormat {
  return {
    refusal(refusal, requestId) {
      const { status, code, message } = refusal;
      const fields = refusal.fields(requestId);
      const body = dialect.errorBody({ status, code, message, requestId, fields });
      const { requestIdHeader } = dialect;
      const headers = requestIdHeader ? { [requestIdHeader]: requestId } : undefined;
      return { contentType: "application/json", body: JSON.stringify(body), headers };
    },
    streamError({ failure: code, format, requestId }) {
      const fields = { code, request_id: requestId };
      const status = streamFailureStatus(code);
      const error = { status, code, message: STREAM_FAILURES[code], requestId, fields };
      const body = dialect.errorBody(error);
      const own = format === "sse" ? dialect.streamError?.(body, error) : undefined;
      return own ?? formatEvent(format, body, dialect.errorEvent);
    },
    adjustHeaders: (headers, statuses, nowMs) =>
      replaceQuotaHeaders(headers, statuses, dialect.quotaFields, nowMs),
  };
}

/** Makes a protocol of a provider's dialect. Every tenant shares the operator's key, so only what can be metered passes. */
export function llmProtocol(dialect: Dialect): Protocol {
  const errorFormat = createErrorFormat(dialect);
  const endpointOf = (head: Head, path: string, body?: JsonRecord): LlmEndpoint | undefined =>
    head.method === "POST" && !PATH_CUT.test(path)
      ? dialect.endpointOf(path, head, body)
      : undefined;

  return {
    errorFormat,
    needsBody: (head, _, path) => endpointOf(head, path) !== undefined,
    describe(head, body, path, model) {
      if (isWebSocketUpgrade(head)) return NOT_METERED;
      const catalog =
        head.method === "GET" && !PATH_CUT.test(path) && dialect.request.catalogOf(path);
      if (catalog) return { calls: [{}], stream: "none", catalog, errorFormat };
      const endpoint = endpointOf(head, path, isObjectBody(body) ? body.value : undefined);
      if (!endpoint) return NOT_METERED;
      if (!isObjectBody(body)) return new Refusal("bad_request", "The body must be a JSON object.");
      const request = readModelRequest(body, path, endpoint, dialect.request, model);
      return request instanceof Refusal ? request : { ...request, errorFormat };
    },
    createInspector: (_, { hidesUsage = false }, idSink) =>
      new AnswerInspector(dialect, hidesUsage, idSink),
    createBodyScanner: () => new BodyScanner(dialect.isCacheApart, dialect.ids),
  };
}
