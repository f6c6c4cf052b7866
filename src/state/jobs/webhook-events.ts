import { readRetryAfterMs } from "../../core/scheduler/classify-response.ts";
import { toHeaderValue } from "../../lib/http/head.ts";
import { backoffMs } from "../../lib/util/backoff.ts";
import { toBytes } from "../../lib/util/bytes.ts";
import { importHmacKey } from "../../lib/util/hmac.ts";
import { tenantIdOf } from "../../lib/util/names.ts";
import { DAY_MS } from "../../lib/util/units.ts";
import type { Job } from "./job.ts";
import { viewJob } from "./view.ts";

export const WEBHOOK_TRIES_MAX = 10;
export const WEBHOOK_TIMEOUT_MS = 15_000;
const BACKOFF_FIRST_MS = 2000;
const BACKOFF_MS_MAX = 3_600_000;
/** How often the backoff doubles at each try. Twice, so that ten tries span hours. */
const DOUBLINGS_PER_TRY = 2;
/** The longest that a receiver is left alone, for a 410 or a `Retry-After`. */
export const RECEIVER_PAUSE_MS_MAX = DAY_MS;
/** The statuses at which Standard Webhooks asks a sender to slow down. */
const THROTTLING_STATUSES = new Set([429, 502, 504]);

export interface WebhookEvent {
  readonly id: string;
  readonly route: string;
  readonly body: string;
  readonly tries: number;
}

/** A time in which a route's receiver wants nothing. */
export interface ReceiverPause {
  readonly untilMs: number;
  /** Whether the receiver answered 410. */
  readonly isGone: boolean;
}

type EventSubject = Readonly<
  Record<"type" | "tenant" | "jobId" | "upstream" | "limit", string | undefined>
>;

export function webhookEventOf(job: Job, nowMs: number): Omit<WebhookEvent, "tries"> {
  const data = { ...viewJob(job, nowMs), tenant: tenantIdOf(job.tenant) };
  const body = JSON.stringify({ type: `job.${job.status}`, timestamp: data.finished_at, data });
  return { id: `msg_${job.id}_${job.revision}`, route: job.route, body };
}

/** When the event happened, by the timestamp in its body. */
export function happenedAtMs({ body }: WebhookEvent): number {
  return Date.parse((JSON.parse(body) as { timestamp: string }).timestamp);
}

/** What a job's event, or an alert, is about. The tenant is spelt as in the log. */
export function subjectOf({ body }: Pick<WebhookEvent, "body">): EventSubject {
  const { type, data = {} } = JSON.parse(body) as { type?: string; data?: Record<string, string> };
  const { tenant, id, job_id: jobId = id, upstream, limit } = data;
  return { type, tenant: tenant && toHeaderValue(tenant), jobId, upstream, limit };
}

export function nextTryMs({ tries }: WebhookEvent, nowMs: number, random: number): number {
  const steps = 1 + (tries - 1) * DOUBLINGS_PER_TRY;
  return nowMs + backoffMs(steps, BACKOFF_FIRST_MS, BACKOFF_MS_MAX, random);
}

/** What a receiver's refusal of one event asks of all the others. */
export function pauseAskedBy(
  { status, headers }: Response,
  nowMs: number,
): ReceiverPause | undefined {
  if (status === 410) return { untilMs: nowMs + RECEIVER_PAUSE_MS_MAX, isGone: true };
  const waitMs =
    readRetryAfterMs(headers, nowMs) ?? (THROTTLING_STATUSES.has(status) ? BACKOFF_FIRST_MS : 0);
  if (waitMs === 0) return undefined;
  return { untilMs: nowMs + Math.ceil(Math.min(waitMs, RECEIVER_PAUSE_MS_MAX)), isGone: false };
}

/** The headers of a Standard Webhooks message, with a signature by each key. */
export async function signWebhookEvent(
  { id, body }: Pick<WebhookEvent, "id" | "body">,
  keys: readonly Uint8Array[],
  nowMs: number,
): Promise<Record<string, string>> {
  const timestamp = String(Math.floor(nowMs / 1000));
  const signed = toBytes(`${id}.${timestamp}.${body}`);
  const signatures = keys.map(async (key) => {
    const signature = await crypto.subtle.sign("HMAC", await importHmacKey(key), signed);
    return `v1,${btoa(String.fromCharCode(...new Uint8Array(signature)))}`;
  });
  return {
    "content-type": "application/json",
    "webhook-id": id,
    "webhook-timestamp": timestamp,
    "webhook-signature": (await Promise.all(signatures)).join(" "),
  };
}
