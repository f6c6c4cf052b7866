import { log } from "../src/lib/util/log.ts";
import { causeOf } from "../src/runtime/job-metrics.ts";
import { DEPLOY_CHECK_MS, DEPLOY_MS_MAX } from "../src/state/jobs/job.ts";
import {
  nextTryMs,
  NOTICE_TIMEOUT_MS,
  NOTICE_TRIES_MAX,
  pauseAskedBy,
  signWebhookEvent,
  subjectOf,
  type WebhookEvent,
} from "../src/state/jobs/webhook-events.ts";
import { WebhookTable, type StoredWebhookEvent } from "../src/state/jobs/webhook-table.ts";
import type { Database } from "../src/state/storage/database.ts";

/** The platform lets six calls wait for their headers at once. */
const IN_FLIGHT_MAX = 4;
/** The most that one turn looks at, so that it stays short. */
const NOTICES_PER_TURN_MAX = 200;

/** Read at each try, so a changed address or secret holds for the notices that wait too. */
export interface NotifierPorts {
  urlOf(route: string): string | undefined;
  keys(): readonly Uint8Array[];
  policyVersion(): string;
  onDelivered?(notice: WebhookEvent): void;
}

function logFailure(notice: WebhookEvent, cause: string, isLost: boolean): void {
  const { id } = notice;
  const { type, tenant, jobId } = subjectOf(notice);
  const route = notice.route || undefined;
  if (isLost) log("notice_lost", { id, type, job_id: jobId, tenant, route, cause });
  else log("notice_failed", { id, type, job_id: jobId, tenant, route, cause });
}

/**
 * Posts an object's signed notices, beside its work and never in its way. One that has nowhere to go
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

  /** Absent if no notice is waiting. */
  get nextDueMs(): number | undefined {
    const dueMs = this.#table.nextDueMs();
    if (dueMs === undefined) return undefined;
    if (this.#inFlight >= IN_FLIGHT_MAX) return Date.now() + NOTICE_TIMEOUT_MS;
    return this.#table.hasParked() ? Math.min(dueMs, Date.now() + DEPLOY_CHECK_MS) : dueMs;
  }

  add(notice: Omit<WebhookEvent, "tries">): void {
    if (this.#ports.urlOf(notice.route) !== undefined) this.#store(notice, Date.now());
  }

  /** For a notice whose address is in a policy that the object does not have yet. */
  addForNextPolicy(notice: Omit<WebhookEvent, "tries">): void {
    this.#store(notice, Date.now() + DEPLOY_MS_MAX, this.#ports.policyVersion());
  }

  /** One promise for each notice that was begun. */
  sendDue(): Promise<void>[] {
    const nowMs = Date.now();
    const version = this.#ports.policyVersion();
    if (this.#unparkedFor !== version) this.#table.unpark(version, nowMs);
    this.#unparkedFor = version;

    const sendings: Promise<void>[] = [];
    for (let seen = 0; seen < NOTICES_PER_TURN_MAX && this.#inFlight < IN_FLIGHT_MAX; seen++) {
      const notice = this.#table.firstDue(nowMs);
      if (!notice) break;
      const url = this.#ports.urlOf(notice.route);
      const pause = this.#table.pauseOf(notice.route, version, nowMs);
      if (url === undefined) this.#parkOrDrop(notice, "The policy has no address for it");
      else if (pause?.isGone) this.#parkOrDrop(notice, "The receiver answered 410");
      else if (pause) this.#table.postpone(notice, pause.untilMs);
      else sendings.push(this.#send({ ...notice, tries: notice.tries + 1 }, url));
    }
    return sendings;
  }

  #store(notice: Omit<WebhookEvent, "tries">, dueAtMs: number, parkedUnder?: string): void {
    for (const lost of this.#table.add(notice, dueAtMs, parkedUnder))
      logFailure(lost, "Too many later notices were made while it waited", true);
  }

  #parkOrDrop(notice: StoredWebhookEvent, cause: string): void {
    if (notice.parkedUnder !== null) return this.#drop(notice, cause);
    this.#table.postpone(notice, Date.now() + DEPLOY_MS_MAX, this.#ports.policyVersion());
  }

  #drop(notice: WebhookEvent, cause: string): void {
    this.#table.remove(notice);
    logFailure(notice, cause, true);
  }

  async #send(notice: WebhookEvent, url: string): Promise<void> {
    // It comes due again unless it is settled, so a crash loses none.
    this.#table.postpone(notice, Date.now() + 2 * NOTICE_TIMEOUT_MS);
    this.#inFlight++;
    const answer = await this.#post(notice, url).catch(causeOf);
    this.#inFlight--;
    if (typeof answer === "string") return this.#fail(notice, answer);
    if (answer.ok) {
      this.#table.remove(notice);
      return this.#ports.onDelivered?.(notice);
    }
    this.#heed(notice, answer);
    this.#fail(notice, `The receiver answered ${answer.status}`, answer.status === 410);
  }

  async #post(notice: WebhookEvent, url: string): Promise<Response> {
    const headers = await signWebhookEvent(notice, this.#ports.keys(), Date.now());
    const signal = AbortSignal.timeout(NOTICE_TIMEOUT_MS);
    const { body } = notice;
    const answer = await fetch(url, { method: "POST", headers, body, redirect: "manual", signal });
    await answer.body?.cancel();
    return answer;
  }

  /** Of answers that come together, the one that asks for the longest pause holds. */
  #heed(notice: WebhookEvent, answer: Response): void {
    const [version, nowMs] = [this.#ports.policyVersion(), Date.now()];
    const asked = pauseAskedBy(answer, nowMs);
    const known = this.#table.pauseOf(notice.route, version, nowMs);
    if (asked && !known?.isGone && asked.untilMs > (known?.untilMs ?? nowMs))
      this.#table.pause(notice, version, asked);
  }

  #fail(notice: WebhookEvent, cause: string, isGone = false): void {
    // The first failure is told too, or a wrong address would show only hours later.
    if (notice.tries === 1) logFailure(notice, cause, false);
    if (notice.tries >= NOTICE_TRIES_MAX) return this.#drop(notice, cause);
    if (isGone) return this.#parkOrDrop({ ...notice, parkedUnder: null }, cause);
    this.#table.postpone(notice, nextTryMs(notice, Date.now(), Math.random()));
  }
}
