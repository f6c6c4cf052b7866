import { Accounts } from "../../../src/limits/accounts.ts";
import { Ledger } from "../../../src/limits/ledger.ts";
import { WHOLE } from "../../../src/limits/limit.ts";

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

export const demand = (limit, amount = 1, partition = WHOLE) => ({ limit, amount, partition });

/** Keeps records as JSON, as SQLite does, so that nothing in memory survives a restart. */
class MemoryStore {
  rows = new Map();
  writes = 0;

  get(limit, partition) {
    const row = this.rows.get(`${limit} ${partition}`);
    return row && JSON.parse(row.json);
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

/** The real ledger and accounts, on a store and a clock that the test holds. */
export function openLedger({ partitionsMax, hasRoom, nowMs = START_MS } = {}) {
  const store = new MemoryStore();
  let accounts = new Accounts(store, partitionsMax, hasRoom);
  let ledger = new Ledger(accounts);
  return {
    store,
    nowMs,
    decide(demands, terms = {}) {
      return ledger.decide(demands, { lifetimeMs: MINUTE_MS, ...terms }, this.nowMs);
    },
    admits(...demands) {
      return this.decide(demands).kind === "admitted";
    },
    remaining(limit, partition = WHOLE) {
      return ledger.read([demand(limit, 0, partition)], this.nowMs)[0].remaining;
    },
    slow(demands, factor) {
      ledger.slow(demands, factor, this.nowMs);
    },
    endPausedLeases() {
      accounts.endPausedLeases(this.nowMs);
    },
    sweep() {
      accounts.sweep(this.nowMs);
    },
    crash() {
      accounts = new Accounts(store, partitionsMax, hasRoom);
      ledger = new Ledger(accounts);
    },
  };
}
