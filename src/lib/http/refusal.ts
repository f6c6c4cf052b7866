/** Every code that the gateway refuses with, and its HTTP status. */
export const REFUSAL_STATUSES = {
  bad_request: 400,
  broken_json: 400,
  header_mismatch: 400,
  provider_state: 400,
  unauthorized: 401,
  forbidden: 403,
  bad_service_token: 403,
  suspended: 403,
  model_not_allowed: 403,
  model_not_priced: 403,
  no_route: 404,
  not_found: 404,
  body_timeout: 408,
  conflict: 409,
  job_conflict: 409,
  precondition_failed: 412,
  body_too_large: 413,
  unsupported_encoding: 415,
  idempotency_mismatch: 422,
  rate_limited: 429,
  too_many_streams: 429,
  too_many_concurrent: 429,
  too_many_jobs: 429,
  cost_exceeds_limit: 429,
  balance_exhausted: 429,
  budget_held: 429,
  bad_policy: 500,
  internal_error: 500,
  not_configured: 501,
  upstream_unreachable: 502,
  overloaded: 503,
  queue_timeout: 503,
  superseded: 503,
  circuit_open: 503,
  limiter_unavailable: 503,
  keys_unavailable: 503,
  upstream_timeout: 504,
} as const;

/**
 * Why the gateway refused, as the `code` of its errors.
 *
 * @example
 * const isOverLimit = (code: RefusalCode) => code === "rate_limited";
 */
export type RefusalCode = keyof typeof REFUSAL_STATUSES;

export interface RefusalDetails {
  /** The wait before a retry could succeed. Absent when waiting cannot help. */
  readonly retryAfterMs?: number;
  /** The limits that refused, the one with the longest wait first. */
  readonly violated?: readonly string[];
  /** If the first of those is a budget: what the request needs of it, what is free, and what other calls hold. */
  readonly budget?: { readonly needed: number; readonly free: number; readonly held: number };
  /** For a conditional change that failed: what is there now. */
  readonly current?: object;
  readonly headers?: Readonly<Record<string, string>>;
  /** The underlying error, for the log only: it may describe the operator's systems. */
  readonly cause?: string;
  /** Whether it is certain that the upstream did not get the request. */
  readonly wasNeverSent?: boolean;
}

/**
 * An answer that the gateway gives in place of the upstream's. Each protocol has its own format for
 * it.
 */
export class Refusal {
  readonly code: RefusalCode;
  readonly status: number;
  readonly message: string;
  readonly details: RefusalDetails;

  constructor(code: RefusalCode, message: string, details: RefusalDetails = {}) {
    this.code = code;
    this.status = REFUSAL_STATUSES[code];
    this.message = message;
    this.details = details;
  }

  /** Whether a limit or a lack of capacity is the cause, rather than an error. */
  get isShed(): boolean {
    return this.status === 429 || this.status === 503;
  }

  /** The machine-readable fields that every error format carries. */
  fields(requestId: string): Record<string, unknown> {
    return {
      code: this.code,
      "violated-policies": this.details.violated,
      ...this.details.budget,
      current: this.details.current,
      retry_after_ms: this.details.retryAfterMs,
      request_id: requestId,
    };
  }
}

/**
 * A refusal as an exception, for work that has no response to carry it.
 *
 * @example
 * if (error instanceof RefusalError) console.log(error.code, error.retryAfterMs);
 */
export class RefusalError extends Error {
  override readonly name = "RefusalError";
  readonly code: RefusalCode;
  /** The HTTP status that a request would have got. */
  readonly status: number;
  /** The wait before a retry could succeed. Absent when waiting cannot help. */
  readonly retryAfterMs: number | undefined;
  /** The limits that refused, the one with the longest wait first. */
  readonly violated: readonly string[];
  readonly requestId: string;

  constructor({ code, status, message, details }: Refusal, requestId: string) {
    super(message, { cause: details.cause });
    this.code = code;
    this.status = status;
    this.retryAfterMs = details.retryAfterMs;
    this.violated = details.violated ?? [];
    this.requestId = requestId;
  }
}

export function describeError(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
