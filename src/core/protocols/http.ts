import {
  acceptedStreamFormat,
  isWebSocketUpgrade,
  type Head,
  type StreamFormat,
} from "../../lib/http/head.ts";
import type { Refusal } from "../../lib/http/refusal.ts";
import { STREAM_FAILURES } from "../streams/failure.ts";
import type { ConflationRule } from "../streams/options.ts";
import { classify, concernsOf, SHARED_RULES, type Rules } from "../streams/rules.ts";
import type { DegradationNotice } from "../streams/throttle.ts";
import {
  formatEvent,
  type Description,
  type ErrorBody,
  type ErrorFormat,
  type Protocol,
} from "./protocol.ts";

const RULES: readonly ConflationRule[] = [
  {
    event: "job.progress",
    key: "/jobId",
    value: "/percent",
    stage: "/stage",
    ends: ["job.completed", "job.failed", "job.canceled"],
  },
  ...SHARED_RULES,
];

const LOW_PRIORITY_RULES: Rules["lowPriority"] = [
  { event: "resource.updated", resource: "/uri" },
  { event: "resource.updated", resource: "/resourceId" },
];

/** How often a client might ask the upstream for the state that its stream is holding back. */
const POLL_AFTER_MS = 5000;

const PROBLEM_TYPES = new Map([
  [429, "https://iana.org/assignments/http-problem-types#quota-exceeded"],
  [503, "https://iana.org/assignments/http-problem-types#temporary-reduced-capacity"],
]);

function titleOf({ code }: Refusal): string {
  return code.replace(/^./, (first) => first.toUpperCase()).replaceAll("_", " ");
}

const errorFormat: ErrorFormat = {
  refusal: (refusal, requestId) => ({
    contentType: "application/problem+json",
    body: JSON.stringify({
      type: PROBLEM_TYPES.get(refusal.status) ?? "about:blank",
      title: titleOf(refusal),
      status: refusal.status,
      detail: refusal.message,
      ...refusal.fields(requestId),
    }),
  }),
  streamError: ({ failure, format, requestId }) => {
    const type = "system.error";
    const data = { type, code: failure, message: STREAM_FAILURES[failure], request_id: requestId };
    return formatEvent(format, data, type);
  },
};

function formatNotice(notice: DegradationNotice, format: StreamFormat): string {
  const type = `system.${notice}`;
  const data = notice === "overloaded" ? { type, poll_after_ms: POLL_AFTER_MS } : { type };
  return formatEvent(format, data, type);
}

/**
 * A refusal as a stream that closes. An `EventSource` gives up for good on a 429, but reconnects
 * after a close.
 */
function retryLater({ code, details }: Refusal): ErrorBody | undefined {
  if (details.retryAfterMs === undefined) return undefined;
  return {
    contentType: "text/event-stream",
    body: `: ${code}\nretry: ${details.retryAfterMs}\n\n`,
  };
}

/** Describes a request whose body says nothing to the gateway. */
export function describeByHead(head: Head, base: ErrorFormat): Description {
  const format = acceptedStreamFormat(head);
  const isGet = head.method === "GET";
  const isSocket = isWebSocketUpgrade(head);
  const isAnnounced = format !== undefined || isSocket;
  return {
    calls: [{}],
    stream: isAnnounced ? (isGet ? "subscription" : "announced") : "none",
    isSocket,
    errorFormat: isGet && format === "sse" ? { ...base, inBand: retryLater } : base,
  };
}

export const http: Protocol = {
  errorFormat,
  needsBody: () => false,
  describe: (head) => describeByHead(head, errorFormat),
  createInspector(routeRules) {
    const rules = { progress: [...routeRules, ...RULES], lowPriority: LOW_PRIORITY_RULES };
    return {
      inspect: (event) => classify(event, rules),
      isConcerned: concernsOf(rules),
      formatNotice,
    };
  },
};
