import { SLOWDOWN_MS } from "../../core/limits/limit-checker.ts";
import { PRESSURE_FROM } from "../../core/scheduler/quota.ts";
import { crowdedOut } from "../../core/scheduler/sheds.ts";
import type {
  Closing,
  Outcome,
  RefillSignal,
  Shed,
  SlotRequest,
  Verdict,
} from "../../core/scheduler/types.ts";
import type { Refusal } from "../../lib/http/refusal.ts";
import type { Upstream } from "../../policy/upstreams.ts";
import type { Arrival, TicketStub } from "../../state/upstream/rpc.ts";
import type { Exchange } from "../request/exchange.ts";
import { limiterUnavailable, withoutLimiter } from "./limit-refusal.ts";
import { localUpstream } from "./local-upstream.ts";

const RETRIES_SPENT = crowdedOut("retriesSpent", 1000, false);

/** One attempt's place at its upstream. */
export class Seat {
  /** Resolves when the object has taken the place back. */
  closed: Promise<void> | undefined;
  waitedMs = 0;
  hasQueued = false;
  /** Read when the place is given up. */
  closing: () => Closing = () => ({ wasSent: false, used: {}, brokeOff: false });
  /** Gives the place up before the request ends. */
  leave: () => void = () => {};
  readonly #exchange: Exchange;
  readonly #upstream: Upstream;
  readonly #ask: SlotRequest;
  #ticket: TicketStub | undefined;
  #slowed = { refillFactor: 1, untilMs: 0 };

  constructor(exchange: Exchange, upstream: Upstream, ask: SlotRequest) {
    this.#exchange = exchange;
    this.#upstream = upstream;
    this.#ask = ask;
  }

  /** What the tenant's refill should be, unless that news has gone stale. */
  get slowdown(): RefillSignal {
    const slowdownMs = this.#slowed.untilMs - Date.now();
    return { refillFactor: slowdownMs > 0 ? this.#slowed.refillFactor : 1, slowdownMs };
  }

  /** Waits for the place. Returns why there is none, if so. */
  async take(): Promise<Shed | Refusal | undefined> {
    const { name, capacity } = this.#upstream;
    if (!capacity) return this.#takeLocally();
    try {
      const verdict = await this.#await(
        await this.#exchange.env.UPSTREAM.getByName(name).acquire(name, this.#ask, capacity),
      );
      if (verdict?.kind !== "granted") return verdict;
      this.#slow(verdict);
      this.waitedMs = verdict.waitedMs;
      return undefined;
    } catch (error) {
      this.#ticket = undefined;
      // Under `on_error = "admit"`, a restart would otherwise release the whole queue at once.
      return this.hasQueued ? limiterUnavailable(error) : withoutLimiter(this.#exchange, error);
    }
  }

  async report(outcome: Outcome): Promise<void> {
    const [fullest] = outcome.quotas ?? [];
    if (this.#ticket) {
      const reply = this.#ticket.report(outcome).catch(() => this.slowdown.refillFactor);
      // An answer that cannot change the refill is not worth waiting for.
      if (!fullest || fullest.used <= PRESSURE_FROM) return this.#exchange.inBackground(reply);
      this.#slow({ refillFactor: await reply, slowdownMs: fullest.resetMs });
    } else if (fullest) {
      const { pressure } = localUpstream(this.#upstream);
      const ask = this.#ask;
      pressure.noteHeaders(ask, outcome, Date.now());
      pressure.noteUse(ask, ask.reserve?.tokens ?? ask.requests, Date.now());
      this.#slow(pressure.slowdownOf(ask, Date.now()));
    }
  }

  releaseSlots(): void {
    if (this.#ticket) this.#exchange.inBackground(this.#ticket.releaseSlots());
  }

  #slow({ refillFactor, slowdownMs = SLOWDOWN_MS }: RefillSignal): void {
    const untilMs = Date.now() + Math.ceil(Math.min(slowdownMs, SLOWDOWN_MS));
    this.#slowed = { refillFactor, untilMs };
  }

  #takeLocally(): Shed | undefined {
    if (this.#upstream.retries === 0) return undefined;
    const { retryBudget } = localUpstream(this.#upstream);
    if (this.#ask.isRetry)
      return retryBudget.takeRetry(Date.now(), this.#ask.tenant) ? undefined : RETRIES_SPENT;
    retryBudget.noteFirstAttempt(Date.now(), this.#ask.tenant);
    return undefined;
  }

  /** Gives no verdict if the request is interrupted first. */
  #await(arrival: Arrival<TicketStub> & Disposable): Verdict | Promise<Verdict | undefined> {
    const exchange = this.#exchange;
    this.#ticket = arrival.ticket;
    this.hasQueued = "decided" in arrival;
    this.leave = exchange.defer(() => {
      this.closed = this.#ticket?.close(this.closing());
      if (this.closed) exchange.inBackground(this.closed);
      this.#ticket = undefined;
      arrival[Symbol.dispose]();
    });
    return "verdict" in arrival ? arrival.verdict : exchange.unlessInterrupted(arrival.decided());
  }
}
