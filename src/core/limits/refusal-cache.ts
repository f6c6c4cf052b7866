import { setBounded } from "../../lib/util/bounded-map.ts";
import { isOnlyHeld } from "../cost/fit.ts";
import type { Refused } from "./limit-checker.ts";
import { isRateMeter, limitKey, type LimitCost, type Violation } from "./limit.ts";
import { withAllowances } from "./overflow.ts";

export const CACHED_TENANTS_MAX = 1024;
export const CACHED_REFUSALS_PER_TENANT_MAX = 16;
const CACHE_KEY_CHARS_MAX = 512;
const LIFETIME_MS_MAX = 1000;

interface Entry {
  readonly refused: Refused;
  readonly amounts: readonly number[];
  readonly expiresAtMs: number;
  readonly arrivedAtMs: number;
}

/** A refusal that the Worker has made by itself, and may make again. */
export interface Repeatable {
  /** Asked in place of the limiter, for each request like the refused one. A no sends it to the limiter. */
  readonly refusesAgain?: (nowMs: number) => boolean;
}

export interface CallTimes {
  readonly sentAtMs: number;
  readonly arrivedAtMs: number;
}

const isLive = ({ arrivedAtMs, expiresAtMs }: Entry, nowMs: number): boolean =>
  nowMs >= arrivedAtMs && nowMs < expiresAtMs;

const enforcedRates = (limitCosts: readonly LimitCost[]): LimitCost[] =>
  limitCosts.filter(({ limit }) => "rate" in limit && !limit.shadow).flatMap(withAllowances);

/**
 * A refusal's key. Requests that meet the same rates at the same cost get the same answer, with the
 * longest wait. `scope` is whatever else they must have in common, such as their plan.
 */
function keyOf(scope: string, limitCosts: readonly LimitCost[]): string {
  const parts = enforcedRates(limitCosts).map(({ limit, partition, amount }) => [
    limitKey(limit),
    partition,
    limit.meter === "requests" ? amount : 0,
  ]);
  return JSON.stringify([scope, parts]);
}

/**
 * Whether a cached refusal holds for these costs. A budget that had room for the refused request
 * has room for a smaller one. Others must be asked.
 */
function speaksFor({ refused, amounts }: Entry, limitCosts: readonly LimitCost[]): boolean {
  return enforcedRates(limitCosts).every(({ limit, amount }, index) => {
    const hadRoom = !refused.violations.some(({ name }) => name === limit.name);
    return amount === amounts[index] || (hadRoom && amount < (amounts[index] ?? 0));
  });
}

/**
 * Repeats a `requests` refusal in the Worker, so that a flood does not reach the object.
 *
 * The object decided at some moment between the sending of the call and the arrival of its answer.
 * An entry expires by the first and reports its wait from the second, so it never refuses what the
 * object would admit and never names too short a wait.
 */
export class RefusalCache {
  readonly #tenants = new Map<string, Map<string, Entry>>();

  forget(tenant: string): void {
    this.#tenants.delete(tenant);
  }

  /** Whether any refusal of the tenant is cached. If not, the caller need not work out its costs. */
  knows(tenant: string): boolean {
    return this.#tenants.has(tenant);
  }

  get(
    tenant: string,
    scope: string,
    limitCosts: readonly LimitCost[],
    nowMs: number,
  ): (Refused & Repeatable) | undefined {
    const key = keyOf(scope, limitCosts);
    const entries = this.#tenants.get(tenant);
    const entry = entries?.get(key);
    if (!entry || !isLive(entry, nowMs)) {
      for (const [other, { expiresAtMs }] of entries ?? []) {
        if (nowMs >= expiresAtMs) entries?.delete(other);
      }
      if (entries?.size === 0) this.#tenants.delete(tenant);
      return undefined;
    }

    if (!speaksFor(entry, limitCosts)) return undefined;

    const ageMs = nowMs - entry.arrivedAtMs;
    const aged = (violation: Violation): Violation => ({
      ...violation,
      waitMs: violation.waitMs - ageMs,
    });
    const [longest, ...others] = entry.refused.violations;
    return {
      kind: "refused",
      violations: [aged(longest), ...others.map(aged).filter(({ waitMs }) => waitMs > 0)],
      readings: entry.refused.readings.map((status) => ({
        ...status,
        refillMs: status.refillMs && Math.max(0, status.refillMs - ageMs),
        fullMs: status.fullMs && Math.max(0, status.fullMs - ageMs),
      })),
      refusesAgain: (laterMs) =>
        isLive(entry, laterMs) && this.#tenants.get(tenant)?.get(key) === entry,
    };
  }

  put(
    tenant: string,
    scope: string,
    limitCosts: readonly LimitCost[],
    refused: Refused,
    { sentAtMs, arrivedAtMs }: CallTimes,
  ): void {
    // Slots and holds can be freed at any moment, so no refusal that rests on them is repeated.
    const [longest, ...others] = refused.violations.filter(
      ({ name, meter, shortfall }) =>
        isRateMeter(meter) &&
        (shortfall
          ? !isOnlyHeld(shortfall)
          : !refused.readings.some((it) => it.name === name && it.held)),
    );
    // A refund can end the wait for a budget early, so only a `requests` limit makes an entry.
    const requests = refused.violations.find(({ meter }) => meter === "requests");
    const key = keyOf(scope, limitCosts);
    if (!longest || !requests || key.length > CACHE_KEY_CHARS_MAX) return;
    const statuses = refused.readings.filter(({ meter }) => isRateMeter(meter));
    const entry: Entry = {
      refused: { kind: "refused", violations: [longest, ...others], readings: statuses },
      amounts: enforcedRates(limitCosts).map(({ amount }) => amount),
      expiresAtMs: sentAtMs + Math.min(requests.waitMs, LIFETIME_MS_MAX),
      arrivedAtMs,
    };
    const entries = this.#tenants.get(tenant) ?? new Map<string, Entry>();
    setBounded(entries, key, entry, CACHED_REFUSALS_PER_TENANT_MAX);
    setBounded(this.#tenants, tenant, entries, CACHED_TENANTS_MAX);
  }
}
