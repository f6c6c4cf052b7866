import { setTimeout as sleep } from "node:timers/promises";
import type { Gateway } from "../gateway.ts";
import type { Asked } from "../orders.ts";
import { HOT_RATE, HOT_SLOTS, ISOLATES } from "../policy.ts";
import { objectOf, type ApiKey, type Call, type Tenant } from "../record.ts";
import type { Client, Wish } from "./client.ts";
import { makeKey, revoke } from "./keys.ts";
import { readAtRest } from "./reading.ts";

/** Enough for every isolate to take a lease, and little enough to leave room for those. */
const WARM_UP = { durationMs: 1000, callsPerIsolate: 36 };
/** A burst has callers well within the slots, or beyond them. */
const CALLERS = [HOT_SLOTS / 2, HOT_SLOTS + 8];
const REFUSALS_PER_WAVE = 40;
/** Of calls. `freeze` outlasts a lease, and so needs a permit for its slot. */
const UPSTREAM_WEIGHTS = { well: 96, freeze: 2, reset: 2 };
const CLIENT_WEIGHTS = { well: 97, reset: 2, close: 1 };

/** What happens at the height of a wave, when the leases are live. */
export type Twist = "none" | "abort" | "revocation";

/**
 * A tenant that calls fast enough for leases, in waves. The isolates take their leases at the end of
 * one window, and carry them into a burst that empties the next. A block that was counted when it
 * was granted, and not when it is used, then shows as an excess.
 */
export class HotTenant {
  readonly tenant: Tenant;
  callsMade = 0;
  readonly #client: Client;
  readonly #gateway: Gateway;

  constructor(client: Client, gateway: Gateway) {
    this.tenant = client.tenant;
    this.#client = client;
    this.#gateway = gateway;
  }

  /** Returns whether the slots came back. */
  async playWave(twist: Twist): Promise<boolean> {
    const { record, tenant } = this.#client;
    const before = await readAtRest(this.#client);
    const key = twist === "revocation" ? await makeKey(this.#client) : undefined;
    const { periodMs } = HOT_RATE;
    await sleep(periodMs - ((Date.now() + WARM_UP.durationMs) % periodMs));
    const warming = await this.#warmUp(key);
    const [burst] = await Promise.all([
      this.#burst(key),
      key && revoke(this.#client, key),
      twist === "abort" && this.#abort(),
    ]);
    const calls = [...(await Promise.all(warming)), ...burst];
    await this.#markLeased(calls);
    const after = await readAtRest(this.#client);
    record.rounds.push({ tenant, calls, before, after });
    return after.slotsHeld === 0;
  }

  #call(wish: Wish): Promise<Call> {
    this.callsMade++;
    return this.#client.call(wish);
  }

  /** Resolves when the last call has been started. */
  async #warmUp(apiKey: ApiKey | undefined): Promise<Promise<Call>[]> {
    const length = WARM_UP.callsPerIsolate * ISOLATES.length;
    const startMs = Date.now();
    const calls: Promise<Call>[] = [];
    while (calls.length < length) {
      const isolate = ISOLATES[calls.length % ISOLATES.length];
      calls.push(this.#call({ route: "plain", apiKey, isolate }));
      const waitMs = startMs + (calls.length * WARM_UP.durationMs) / length - Date.now();
      if (waitMs > 0) await sleep(waitMs);
    }
    return calls;
  }

  async #burst(apiKey: ApiKey | undefined): Promise<Call[]> {
    const { dice } = this.#client;
    const calls: Call[] = [];
    const untilMs = Date.now() + HOT_RATE.periodMs;
    let refusals = 0;
    const keepCalling = async (): Promise<void> => {
      while (refusals < REFUSALS_PER_WAVE && Date.now() < untilMs) {
        const wish: Wish = {
          route: "plain",
          apiKey,
          client: dice.weighted(CLIENT_WEIGHTS),
          upstream: dice.weighted(UPSTREAM_WEIGHTS),
        };
        const call = await this.#call(wish);
        calls.push(call);
        if (call.code === "rate_limited" || call.code === "unauthorized") refusals++;
        else if (call.visits.length === 0) await sleep(50);
      }
    };
    await Promise.all(Array.from({ length: dice.pick(CALLERS) }, keepCalling));
    return calls;
  }

  async #abort(): Promise<void> {
    const [startMs, target] = [Date.now(), objectOf(this.tenant)];
    // If the order fails, a restart of the whole process has done its work.
    await this.#gateway.order({ kind: "abort", target }).catch(() => {});
    this.#client.record.faults.push({ kind: "abort", target, startMs, endMs: Date.now() });
  }

  /** A call was leased if it reached the upstream, and its object was never asked about it. */
  async #markLeased(calls: readonly Call[]): Promise<void> {
    const asked = await this.#gateway
      .order<Asked>({ kind: "list asked", tenant: this.tenant.name })
      .catch(() => undefined);
    if (!asked) return;
    const requestIds = new Set(asked.requestIds);
    for (const call of calls.filter(({ sentAtMs }) => sentAtMs > asked.sinceMs))
      call.isLeased = call.visits.some(({ requestId = "" }) => !requestIds.has(requestId));
  }
}
