import { DurableObject } from "cloudflare:workers";
import type { BreakerState } from "../src/capacity/breaker.ts";
import { Scheduler } from "../src/capacity/scheduler.ts";
import type { Ask, Shed, Verdict } from "../src/capacity/terms.ts";
import type { Env } from "../src/gate/env.ts";
import { policyOf, type PolicyLoader } from "../src/policy/load.ts";
import type { Arrival, UpstreamRpc } from "../src/upstream/rpc.ts";
import { CREATE_ACCOUNTS } from "./account-table.ts";
import { Books } from "./books.ts";
import { Schema } from "./schema.ts";
import { RemoteTicket } from "./ticket.ts";

const MIGRATIONS = [CREATE_ACCOUNTS];
const BREAKER_KEY = "breaker";

/** Ends the wait of a caller that has left, as a call that stays pending would keep the object billed. */
const WITHDRAWN: Shed = {
  kind: "shed",
  code: "queue_timeout",
  reason: "The request left the queue.",
  retryAfterMs: 1000,
  isRepeatable: false,
};

/** One upstream's capacity, queues and breaker, shared by all tenants. */
export abstract class Upstream extends DurableObject<Env> implements UpstreamRpc {
  protected abstract readonly loadPolicy: PolicyLoader;
  readonly #schema = new Schema(this.ctx.storage, MIGRATIONS);
  readonly #books = new Books(this.ctx.storage, this.#schema);
  #scheduler: Scheduler | undefined;
  #timer: ReturnType<typeof setTimeout> | null = null;
  #wakeMs: number | undefined;

  acquire(upstream: string, ask: Ask): Arrival<RemoteTicket> {
    const scheduler = (this.#scheduler ??= this.#createScheduler(upstream));
    const decision = Promise.withResolvers<Verdict>();
    const now: { verdict?: Verdict } = {};
    const place = scheduler.arrive(ask, Date.now(), (verdict) => {
      now.verdict = verdict;
      decision.resolve(verdict);
    });
    this.#scheduleWake();
    if (now.verdict?.kind === "shed") return { verdict: now.verdict };

    const ticket = new RemoteTicket(place, {
      refillFactor: () => scheduler.refillFactor(ask.tenant, Date.now()),
      onChange: () => this.#scheduleWake(),
      onClose: () => decision.resolve(WITHDRAWN),
    });
    return now.verdict
      ? { ticket, verdict: now.verdict }
      : { ticket, decided: () => decision.promise };
  }

  override alarm(): void {
    this.#books.sweep();
  }

  #createScheduler(upstream: string): Scheduler {
    const capacity = policyOf(this.loadPolicy(this.env)).upstreams.get(upstream)?.capacity;
    // During a deploy, a new Worker can meet an object that still has the old policy.
    if (!capacity) throw new Error(`The policy gives the upstream ${upstream} no capacity`);
    const { kv } = this.ctx.storage;
    return new Scheduler(capacity, {
      ledger: this.#books.ledger,
      random: Math.random,
      savedBreaker: kv.get<BreakerState>(BREAKER_KEY),
      saveBreaker: (state) => {
        this.#schema.ensure();
        kv.put(BREAKER_KEY, state);
      },
    });
  }

  /** There is a timer only while something waits. */
  #scheduleWake(): void {
    const wakeMs = this.#scheduler?.nextWakeMs;
    if (wakeMs === this.#wakeMs) return;
    clearTimeout(this.#timer);
    this.#wakeMs = wakeMs;
    if (wakeMs === undefined) return;
    this.#timer = setTimeout(
      () => {
        this.#wakeMs = undefined;
        this.#scheduler?.tick(Date.now());
        this.#scheduleWake();
      },
      Math.max(1, wakeMs - Date.now()),
    );
  }
}
