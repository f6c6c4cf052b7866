import { describeError } from "../src/http/refusal.ts";
import { tenantIdOf } from "../src/identity/caller.ts";
import type { Job } from "../src/jobs/job.ts";
import {
  NOTICE_TIMEOUT_MS,
  NOTICE_TRIES_MAX,
  NoticeTable,
  signNotice,
  type Notice,
} from "../src/jobs/notices.ts";
import { viewJob } from "../src/jobs/view.ts";
import type { Policy } from "../src/policy/policy.ts";
import type { Database } from "../src/storage/database.ts";
import { log } from "../src/telemetry/log.ts";

/** The platform lets six calls wait for their headers at once. */
const IN_FLIGHT_MAX = 4;

/** Posts the notices of one tenant's finished jobs, beside the dispatch and never in its way. */
export class Notifier {
  readonly #table: NoticeTable;
  readonly #policy: Policy;
  #inFlight = 0;

  constructor(database: Database, policy: Policy) {
    this.#table = new NoticeTable(database);
    this.#policy = policy;
  }

  /** Absent if no notice is waiting. */
  get nextDueMs(): number | undefined {
    const dueMs = this.#table.nextDueMs();
    return dueMs !== undefined && this.#inFlight >= IN_FLIGHT_MAX
      ? Date.now() + NOTICE_TIMEOUT_MS
      : dueMs;
  }

  add(job: Job): void {
    if (this.#urlOf(job.route) === undefined) return;
    const nowMs = Date.now();
    const data = { ...viewJob(job, nowMs), tenant: tenantIdOf(job.tenant) };
    const body = JSON.stringify({ type: `job.${job.status}`, timestamp: data.finished_at, data });
    this.#table.add({ id: `msg_${job.id}_${job.revision}`, route: job.route, body }, nowMs);
  }

  /** One promise for each notice that was begun. */
  sendDue(): Promise<void>[] {
    return this.#table.take(IN_FLIGHT_MAX - this.#inFlight, Date.now()).map(async (notice) => {
      this.#inFlight++;
      const cause = await this.#post(notice).catch((error: unknown) =>
        describeError(error).replace(/https?:\S*/g, "the address"),
      );
      this.#inFlight--;
      this.#table.settle(notice, cause === undefined, Date.now(), Math.random());
      if (cause !== undefined && notice.tries >= NOTICE_TRIES_MAX)
        log("notice_lost", { id: notice.id, route: notice.route, cause });
    });
  }

  /** Returns why it failed, if it did. */
  async #post(notice: Notice): Promise<string | undefined> {
    const url = this.#urlOf(notice.route);
    const { webhookKey } = this.#policy;
    if (url === undefined || !webhookKey) return undefined;
    const headers = await signNotice(notice, webhookKey, Date.now());
    const signal = AbortSignal.timeout(NOTICE_TIMEOUT_MS);
    const response = await fetch(url, {
      method: "POST",
      headers,
      body: notice.body,
      redirect: "manual",
      signal,
    });
    await response.body?.cancel();
    return response.ok ? undefined : `The receiver answered ${response.status}`;
  }

  #urlOf(route: string): string | undefined {
    return this.#policy.routes.find(({ name }) => name === route)?.jobs?.notifyUrl;
  }
}
