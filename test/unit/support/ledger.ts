import { CounterCache } from "../../../src/core/limits/counter-cache.ts";
import { LimitChecker } from "../../../src/core/limits/limit-checker.ts";
import { WHOLE } from "../../../src/core/limits/limit.ts";

export const START_MS = Date.UTC(2030, 0, 1);
export const MINUTE_MS = 60_000;

export function rateLimit(name, amount, periodMs, { shadow = false, ...rate } = {}) {
  const period = { ms: periodMs };
  return {
    name,
    meter: "requests",
    shadow,
    rate: { algorithm: "token-bucket", capacity: amount, delayMsMax: 0, amount, period, ...rate },
  };
}

export const countLimit = (name, slots, meter = "concurrent") => ({
  name,
  meter,
  slots,
  shadow: false,
});

export const limitCost = (limit, amount = 1, partition = WHOLE) => ({ limit, amount, partition });

/** Keeps records as JSON, as SQLite does, so that nothing in memory survives a restart. */
class MemoryStore {
  rows = new Map();
  writes = 0;
  listed = 0;

  get(limit, partition) {
    const row = this.rows.get(`${limit} ${partition}`);
    return row && JSON.parse(row.json);
  }

  list(limit, after, rowsMax) {
    const rows = [...this.rows]
      .filter(([, row]) => row.limit === limit)
      .map(([key, row]) => [key.slice(limit.length + 1), row.json])
      .filter(([partition]) => partition > after)
      .toSorted(([a], [b]) => (a < b ? -1 : 1))
      .slice(0, rowsMax);
    this.listed += rows.length;
    return rows.map(([partition, json]) => [partition, JSON.parse(json)]);
  }

  put(limit, partition, record, fullAtMs) {
    this.writes++;
    this.rows.set(`${limit} ${partition}`, { limit, json: JSON.stringify(record), fullAtMs });
  }

  deleteLimit(limit) {
    for (const [key, row] of this.rows) if (row.limit === limit) this.rows.delete(key);
  }

  count(limit) {
    return [...this.rows.values()].filter((row) => row.limit === limit).length;
  }

  deleteFull(nowMs, limit) {
    for (const [key, row] of this.rows) {
      if (row.fullAtMs <= nowMs && row.limit === (limit ?? row.limit)) this.rows.delete(key);
    }
  }
}

/** The real limit checker and counters, on a store and a clock that the test holds. */
export function openLimitChecker({ partitionsMax, hasRoom, nowMs = START_MS } = {}) {
  const store = new MemoryStore();
  let counters = new CounterCache(store, partitionsMax, hasRoom);
  let limitChecker = new LimitChecker(counters);
  return {
    store,
    nowMs,
    get limitChecker() {
      return limitChecker;
    },
    decide(limitCosts, settings = {}) {
      return limitChecker.decide(limitCosts, { lifetimeMs: MINUTE_MS, ...settings }, this.nowMs);
    },
    admits(...limitCosts) {
      return this.decide(limitCosts).kind === "admitted";
    },
    remaining(limit, partition = WHOLE) {
      return limitChecker.read([limitCost(limit, 0, partition)], this.nowMs)[0].remaining;
    },
    slow(limitCosts, factor) {
      limitChecker.slow(limitCosts, factor, this.nowMs);
    },
    endPausedPrecharges() {
      counters.endPausedPrecharges(this.nowMs);
    },
    sweep() {
      counters.sweep(this.nowMs);
    },
    forget(key) {
      counters.forget(key);
    },
    crash() {
      counters = new CounterCache(store, partitionsMax, hasRoom);
      limitChecker = new LimitChecker(counters);
    },
  };
}
