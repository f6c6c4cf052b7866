export const STREAM_FAILURES = {
  upstream_broken: "The upstream's stream broke off.",
  event_too_large: "The upstream sent an event above the gateway's max_event.",
  overloaded: "The gateway has no memory left for a large event.",
  relay_lost: "The gateway's relay was restarted.",
  limiter_unavailable: "The limiter could not keep the stream's slot.",
  stalled: "The stream was not read for too long.",
  max_duration: "The stream reached the gateway's max_duration.",
  closed: "The stream was closed by a manager or the operator.",
  revoked: "The stream's key has expired or been revoked.",
  suspended: "The operator has suspended this tenant.",
} as const;

export type StreamFailure = keyof typeof STREAM_FAILURES;

/** The status that the failure would have had, had it come before the headers. */
export function streamFailureStatus(failure: StreamFailure): number {
  if (failure === "revoked") return 401;
  if (failure === "suspended") return 403;
  return failure === "upstream_broken" || failure === "event_too_large" ? 502 : 503;
}
