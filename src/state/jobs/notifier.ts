import { log } from "../../lib/util/log.ts";
import type { Database } from "../storage/database.ts";
import type { Platform } from "../storage/platform.ts";
import { DEPLOY_CHECK_MS, DEPLOY_MS_MAX } from "./job.ts";
import {
  nextTryMs,
  pauseAskedBy,
  signWebhookEvent,
  subjectOf,
  WEBHOOK_TIMEOUT_MS,
  WEBHOOK_TRIES_MAX,
  type WebhookEvent,
} from "./webhook-events.ts";
import { WebhookTable, type StoredWebhookEvent } from "./webhook-table.ts";

/** The most posts under way at once. The platform lets six calls wait for their headers. */
const IN_FLIGHT_MAX = 4;
/** The most events that one turn looks at, so that it stays short. */
const EVENTS_PER_TURN_MAX = 200;

/** What a notifier reads at each try, so that a new address or secret holds for waiting events too. */
export interface NotifierPorts extends Platform {
  urlOf(route: string): string | undefined;
  keys(): readonly Uint8Array[];
  policyVersion(): string;
  onDelivered?(event: WebhookEvent): void;
}

function logFailure(event: WebhookEvent, cause: string, isLost: boolean): void {
  const { type, tenant, jobId } = subjectOf(event);
  const fields = { id: event.id, type, job_id: jobId, tenant, route: event.route || undefined };
  log(isLost ? "notice_lost" : "notice_failed", { ...fields, cause });
}

/**
 * Posts an object's signed webhook events, beside its work and never in its way. One that has nowhere to go
 * is parked for as long as a deploy can take, as a new address may be on its way to the object.
 */
export class Notifier {
  readonly #table: WebhookTable;
  readonly #ports: NotifierPorts;
  #inFlight = 0;
  #unparkedFor: string | undefined;

  constructor(database: Database, ports: NotifierPorts) {
    this.#table = new WebhookTable(database);
    this.#ports = ports;
  }

  /** When to call `sendDue` next. Absent if no event is waiting. */
  get nextDueMs(): number | undefined {
    const dueMs = this.#table.nextDueMs();
    if (dueMs === undefined) return undefined;
    if (this.#inFlight >= IN_FLIGHT_MAX) return this.#ports.now() + WEBHOOK_TIMEOUT_MS;
    return this.#table.hasParked() ? Math.min(dueMs, this.#ports.now() + DEPLOY_CHECK_MS) : dueMs;
  }

  add(event: Omit<WebhookEvent, "tries">): void {
    if (this.#ports.urlOf(event.route) !== undefined) this.#store(event, this.#ports.now());
  }

  /** Parks an event whose address is in a policy that the object does not have yet. */
  addForNextPolicy(event: Omit<WebhookEvent, "tries">): void {
    this.#store(event, this.#ports.now() + DEPLOY_MS_MAX, this.#ports.policyVersion());
  }

  /** Begins to post the events that are due, and returns one promise for each. */
  sendDue(): Promise<void>[] {
    const nowMs = this.#ports.now();
    const version = this.#ports.policyVersion();
    if (this.#unparkedFor !== version) this.#table.unpark(version, nowMs);
    this.#unparkedFor = version;

    const sendings: Promise<void>[] = [];
    for (let seen = 0; seen < EVENTS_PER_TURN_MAX && this.#inFlight < IN_FLIGHT_MAX; seen++) {
      const event = this.#table.firstDue(nowMs);
      if (!event) break;
      const url = this.#ports.urlOf(event.route);
      const pause = this.#table.pauseOf(event.route, version, nowMs);
      if (url === undefined) this.#parkOrDrop(event, "The policy has no address for it");
      else if (pause?.isGone) this.#parkOrDrop(event, "The receiver answered 410");
      else if (pause) this.#table.postpone(event, pause.untilMs);
      else sendings.push(this.#send({ ...event, tries: event.tries + 1 }, url));
    }
    return sendings;
  }

  #store(event: Omit<WebhookEvent, "tries">, dueAtMs: number, parkedUnder?: string): void {
    for (const lost of this.#table.add(event, dueAtMs, parkedUnder))
      logFailure(lost, "Too many later notices were made while it waited", true);
  }

  #parkOrDrop(event: StoredWebhookEvent, cause: string): void {
    if (event.parkedUnder !== null) return this.#drop(event, cause);
    this.#table.postpone(event, this.#ports.now() + DEPLOY_MS_MAX, this.#ports.policyVersion());
  }

  #drop(event: WebhookEvent, cause: string): void {
    this.#table.remove(event);
    logFailure(event, cause, true);
  }

  async #send(event: WebhookEvent, url: string): Promise<void> {
    // It comes due again unless it is settled, so a crash loses none.
    this.#table.postpone(event, this.#ports.now() + 2 * WEBHOOK_TIMEOUT_MS);
    this.#inFlight++;
    const answer = await this.#post(event, url).catch(this.#ports.causeOf);
    this.#inFlight--;
    if (typeof answer === "string") return this.#fail(event, answer);
    if (answer.ok) {
      this.#table.remove(event);
      return this.#ports.onDelivered?.(event);
    }
    this.#heed(event, answer);
    this.#fail(event, `The receiver answered ${answer.status}`, answer.status === 410);
  }

  async #post(event: WebhookEvent, url: string): Promise<Response> {
    const headers = await signWebhookEvent(event, this.#ports.keys(), this.#ports.now());
    const signal = AbortSignal.timeout(WEBHOOK_TIMEOUT_MS);
    const { body } = event;
    const answer = await fetch(url, { method: "POST", headers, body, redirect: "manual", signal });
    await answer.body?.cancel();
    return answer;
  }

  /** Pauses a route as its receiver asks. Of answers that come together, the longest pause holds. */
  #heed(event: WebhookEvent, answer: Response): void {
    const [version, nowMs] = [this.#ports.policyVersion(), this.#ports.now()];
    const asked = pauseAskedBy(answer, nowMs);
    const known = this.#table.pauseOf(event.route, version, nowMs);
    if (asked && !known?.isGone && asked.untilMs > (known?.untilMs ?? nowMs))
      this.#table.pause(event, version, asked);
  }

  #fail(event: WebhookEvent, cause: string, isGone = false): void {
    // The first failure is told too, or a wrong address would show only hours later.
    if (event.tries === 1) logFailure(event, cause, false);
    if (event.tries >= WEBHOOK_TRIES_MAX) return this.#drop(event, cause);
    if (isGone) return this.#parkOrDrop({ ...event, parkedUnder: null }, cause);
    this.#table.postpone(event, nextTryMs(event, this.#ports.now(), this.#ports.random()));
  }
}
