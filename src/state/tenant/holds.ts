import type { Charge, ChargedCost } from "../../core/cost/charge.ts";
import { HOLD_MS, partOf, type HeldAmount, type KeepTerms } from "../../core/limits/hold.ts";
import type { LimitChecker } from "../../core/limits/limit-checker.ts";
import {
  limitKey,
  partitionKey,
  type CountLimit,
  type LimitCost,
} from "../../core/limits/limit.ts";
import { withAllowances } from "../../core/limits/overflow.ts";
import type { SlotHold } from "../../core/limits/slots.ts";
import { DAY_MS } from "../../lib/util/units.ts";
import type { ChargeLedger } from "../usage/ledger.ts";
import type { ExpiryCharge, Hold, HoldTable, SlotsHold } from "./hold-table.ts";

/** How long after its expiry a hold can still be renewed or settled. */
const EXPIRED_HOLD_KEPT_MS = DAY_MS;
const FORGET_INTERVAL_MS = 3_600_000;
/** How often settlements write the counters. In between, each writes one row, however many limits it has. */
const COUNTER_WRITE_INTERVAL_MS = 1000;

const REFUNDED: ChargedCost = { tokens: 0, spend: 0, basis: "refunded" };

/** What each limit of a hold is to be charged. A refund is negative. */
type Changes = Map<HeldAmount, number>;

/** Notes what a limit and its allowances have each been charged, so that a refund finds its way back. */
function withPaid(held: HeldAmount, changes: Changes): HeldAmount {
  const allowances = held.allowances?.map((it) => withPaid(it, changes));
  return { ...held, allowances, paid: (held.paid ?? 0) + (changes.get(held) ?? 0) };
}

function withCost(charge: Charge, { tokens, spend, counts, basis }: ChargedCost): Charge {
  return { ...charge, tokens, spend, counts, basis };
}

/** Slots without the policy's part of their limits, which is all that is needed to count them. */
function storedSlots(taken: readonly LimitCost<CountLimit>[]): LimitCost<CountLimit>[] {
  return taken.map(({ limit: { name, meter, shadow, account, slots }, partition, amount }) => ({
    limit: { name, meter, shadow, account, slots },
    partition,
    amount,
  }));
}

/**
 * A tenant's holds. Each step changes the hold, the limits and the ledger with no `await` between
 * them, so storage has all three or none.
 *
 * An alarm may be late, so `expire` must be called before anything reads the limits or the ledger.
 * It charges each hold as of the moment that it ran out.
 */
export class Holds {
  readonly #table: HoldTable;
  readonly #limitChecker: LimitChecker;
  readonly #ledger: Pick<ChargeLedger, "record">;
  readonly #wakeBy: (atMs: number) => void;
  readonly #live = new Map<string, Hold | SlotsHold>();
  readonly #slots = new Map<string, SlotHold>();
  #earliestExpiryMs = Infinity;
  #wakesByMs = Infinity;
  #countersWrittenAtMs = -Infinity;
  #forgotAtMs = -Infinity;

  /** Takes up where the object's last instance stopped. `wakeBy` asks for a call of `sweep`. */
  constructor(
    table: HoldTable,
    limitChecker: LimitChecker,
    ledger: Pick<ChargeLedger, "record">,
    wakeBy: (atMs: number) => void,
  ) {
    this.#wakeBy = wakeBy;
    this.#table = table;
    this.#limitChecker = limitChecker;
    this.#ledger = ledger;
    const stored = table.listUnexpired();
    const settled = stored.filter((it) => "costs" in it);
    for (const { id, costs, settledAtMs } of settled.sort((a, b) => a.settledAtMs - b.settledAtMs))
      limitChecker.chargeUnwritten(costs, settledAtMs, () => table.delete(id));
    limitChecker.writeCounters();
    for (const hold of stored.filter((it) => "expiresAtMs" in it)) {
      const { expiresAtMs, ttlMs = HOLD_MS } = hold;
      if ("amounts" in hold) limitChecker.hold(hold.amounts, expiresAtMs - ttlMs);
      this.#track(hold);
    }
  }

  /** Stores the hold of an admitted call. The decision has taken its room already. */
  open(amounts: readonly HeldAmount[], ifExpired: Charge, nowMs: number): void {
    this.#put({ id: ifExpired.id, amounts, ifExpired, expiresAtMs: nowMs + HOLD_MS });
  }

  /** Extends a hold, and raises what its expiry would cost. One that has expired takes its room again. */
  renew(id: string, soFar: ChargedCost, nowMs: number): void {
    const hold = this.#live.get(id) ?? this.#revive(id, nowMs);
    // A renewal that its request sent may arrive after the hold was kept.
    if (!hold || !("amounts" in hold) || hold.ttlMs !== undefined) return;
    const ifExpired = withCost(hold.ifExpired, soFar);
    this.#put({ ...hold, ifExpired, expiresAtMs: nowMs + HOLD_MS });
  }

  /** Makes a request's hold, if it has one, outlive the request, and has it take the request's slots over. */
  keep({ id, ttlMs }: KeepTerms, slots: SlotHold | undefined, nowMs: number): void {
    const taken = storedSlots(slots?.taken ?? []);
    slots?.release();
    const hold = this.#live.get(id) ?? this.#revive(id, nowMs);
    this.#put({ ...hold, id, ttlMs, slots: taken, expiresAtMs: nowMs + ttlMs });
  }

  /** Extends a hold that was kept. Returns false if it has ended or expired, as its slots may be another's by now. */
  renewKept({ id, ttlMs }: KeepTerms, nowMs: number): boolean {
    const hold = this.#live.get(id);
    if (hold) this.#put({ ...hold, ttlMs, expiresAtMs: nowMs + ttlMs });
    return hold !== undefined;
  }

  /** Ends a hold at what its call cost, in place of any expiry's charge. Only the first time counts, and returns what it held. */
  settle(
    { id, cost }: { id: string; cost?: ChargedCost },
    nowMs: number,
  ): readonly HeldAmount[] | undefined {
    const hold = this.#release(id) ?? this.#table.takeExpired(id);
    if (!hold) return undefined;
    if (!("amounts" in hold)) {
      this.#table.delete(id);
      return [];
    }
    const charge = withCost(hold.ifExpired, cost ?? REFUNDED);
    if (cost || hold.charged) this.#ledger.record(charge, nowMs);
    const changes = this.#changes(hold, charge, nowMs);
    this.#refund(hold, changes, nowMs);
    const costs = this.#charge(hold, changes, nowMs);
    const isDue = Math.abs(nowMs - this.#countersWrittenAtMs) >= COUNTER_WRITE_INTERVAL_MS;
    if (isDue || hold.charged) this.#writeCounters(nowMs);
    else if (costs.length > 0) this.#table.put({ id, costs, settledAtMs: nowMs });
    return hold.amounts;
  }

  /** Charges the holds that have run out. */
  expire(nowMs: number): void {
    if (nowMs < this.#earliestExpiryMs) return;
    const holds = [...this.#live.values()].sort((a, b) => a.expiresAtMs - b.expiresAtMs);
    const due = holds.filter(({ expiresAtMs }) => expiresAtMs <= nowMs);
    this.#earliestExpiryMs = holds[due.length]?.expiresAtMs ?? Infinity;
    if (due.length === 0) return;
    if (nowMs - this.#forgotAtMs >= FORGET_INTERVAL_MS) this.#forgetExpired(nowMs);
    for (const hold of due) this.#expire(hold);
    this.#writeCounters(nowMs);
  }

  /** Ends what has run out, in the alarm. Returns when to call it again, if any hold is left. */
  sweep(nowMs: number): number | undefined {
    this.expire(nowMs);
    this.#writeCounters(nowMs);
    this.#forgetExpired(nowMs);
    this.#wakesByMs = this.#live.size > 0 ? this.#earliestExpiryMs : Infinity;
    if (this.#live.size > 0) return this.#wakesByMs;
    return this.#table.isEmpty() ? undefined : nowMs + EXPIRED_HOLD_KEPT_MS;
  }

  /** Call it before a limit is reset. That gives back what expiries have charged, so no refund may do so again. */
  noteReset(key: string, nowMs: number, partition?: string): void {
    this.expire(nowMs);
    for (const hold of [...this.#live.values(), ...this.#table.listExpired()]) {
      if (!("amounts" in hold) || !hold.refundable) continue;
      const reset = hold.amounts
        .flatMap(withAllowances)
        .filter((it) => limitKey(it.limit) === key && (partition ?? it.partition) === it.partition)
        .map(partitionKey);
      if (reset.length === 0) continue;
      const refundable = hold.refundable.filter((it) => !reset.includes(it.partitionKey));
      if (this.#live.has(hold.id)) this.#put({ ...hold, refundable });
      else this.#table.putExpired({ ...hold, refundable });
    }
  }

  /** Gives up every hold without a charge, before the storage is deleted. */
  forget(): void {
    for (const id of this.#live.keys()) this.#release(id);
    this.#wakesByMs = Infinity;
  }

  /** Has an expired hold take its room again. The caller must store it. */
  #revive(id: string, nowMs: number): Hold | undefined {
    const hold = this.#table.takeExpired(id);
    if (hold) this.#limitChecker.hold(hold.amounts, nowMs);
    return hold && { ...hold, ttlMs: undefined };
  }

  #expire(hold: Hold | SlotsHold): void {
    this.#release(hold.id);
    if (!("amounts" in hold)) return this.#table.delete(hold.id);
    const { ifExpired, expiresAtMs: atMs } = hold;
    this.#ledger.record({ ...ifExpired, isProvisional: true }, atMs);
    const changes = this.#changes(hold, ifExpired, atMs);
    const earlier = this.#refund(hold, changes, atMs);
    const latest = this.#charge(hold, changes, atMs).map((cost) => ({
      partitionKey: partitionKey(cost),
      amount: cost.amount,
      atMs,
    }));
    // What has been charged takes its room already, should the hold be renewed after all.
    const amounts = hold.amounts.map((it) => ({
      ...(it.allowances ? withPaid(it, changes) : it),
      amount: Math.max(0, it.amount - owed(hold, ifExpired, it)),
    }));
    const { tokens, spend } = ifExpired;
    this.#table.putExpired({
      ...hold,
      amounts,
      slots: undefined,
      charged: { tokens, spend },
      refundable: [...latest, ...earlier],
    });
  }

  /** What each limit must lose, or get back, to stand where `charge` says. */
  #changes(hold: Hold, charge: Charge, nowMs: number): Changes {
    const changes: Changes = new Map();
    for (const held of hold.amounts) {
      if (!held.allowances) {
        changes.set(held, owed(hold, charge, held));
        continue;
      }
      const total = partOf(charge[held.limit.meter] ?? 0, held);
      const parts = this.#limitChecker.allowances.splitCost(held, total, nowMs, changes);
      for (const [node, part] of parts) changes.set(node, part - (node.paid ?? 0));
    }
    return changes;
  }

  /** Makes the negative changes, from the latest expiry's charge backwards. Returns what stays refundable. */
  #refund({ refundable = [] }: Hold, changes: Changes, nowMs: number): ExpiryCharge[] {
    const charges = refundable.map((it) => ({ ...it }));
    for (const [held, change] of changes) {
      let due = -change;
      for (const charge of charges) {
        if (due <= 0 || charge.partitionKey !== partitionKey(held)) continue;
        const amount = Math.min(due, charge.amount);
        this.#limitChecker.giveBack(held, amount, charge.atMs, nowMs);
        charge.amount -= amount;
        due -= amount;
      }
    }
    return charges.filter(({ amount }) => amount > 0);
  }

  /** Makes the positive changes, and deletes the hold's row once the counters are written. */
  #charge({ id }: Hold, changes: Changes, nowMs: number): HeldAmount[] {
    const costs = [...changes]
      .filter(([, amount]) => amount > 0)
      .map(([{ limit, partition }, amount]) => ({ limit, partition, amount }));
    this.#limitChecker.chargeUnwritten(costs, nowMs, () => this.#table.delete(id));
    return costs;
  }

  #writeCounters(nowMs: number): void {
    this.#countersWrittenAtMs = nowMs;
    this.#limitChecker.writeCounters();
  }

  #forgetExpired(nowMs: number): void {
    this.#forgotAtMs = nowMs;
    this.#table.deleteExpired(nowMs - EXPIRED_HOLD_KEPT_MS);
  }

  #put(hold: Hold | SlotsHold): void {
    this.#track(hold);
    this.#table.put(hold);
    if (hold.expiresAtMs < this.#wakesByMs) this.#wakeBy((this.#wakesByMs = hold.expiresAtMs));
  }

  #track(hold: Hold | SlotsHold): void {
    const { id, slots } = hold;
    this.#live.set(id, hold);
    // The hold's own expiry frees them, so they need no deadline.
    if (slots && !this.#slots.has(id))
      this.#slots.set(id, this.#limitChecker.takeSlots(slots, Infinity));
    this.#earliestExpiryMs = Math.min(this.#earliestExpiryMs, hold.expiresAtMs);
  }

  #release(id: string): Hold | SlotsHold | undefined {
    const hold = this.#live.get(id);
    if (hold && "amounts" in hold) this.#limitChecker.release(hold.amounts);
    this.#slots.get(id)?.release();
    this.#slots.delete(id);
    this.#live.delete(id);
    return hold;
  }
}

/** What one limit has yet to lose to a charge. It is negative where an expiry has taken too much. */
function owed({ charged }: Hold, charge: Charge, held: HeldAmount): number {
  const { meter } = held.limit;
  return partOf(charge[meter] ?? 0, held) - partOf(charged?.[meter] ?? 0, held);
}
