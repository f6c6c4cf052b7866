import { CounterCache } from "../../../src/core/limits/counter-cache.ts";
import { LimitChecker } from "../../../src/core/limits/limit-checker.ts";

/** An object's storage that has no rows, and keeps what is written for the test to read. */
export function fakeStore() {
  const values = new Map();
  const written = [];
  return {
    written,
    rows: (query) => {
      const row = written.findLast(([it]) => it.includes("INTO settings"));
      return row && query.includes("FROM settings") ? [{ record: row[1] }] : [];
    },
    value: () => undefined,
    write: (...statement) => void written.push(statement),
    erase() {},
    get: (key) => values.get(key),
    put: (key, value) => void values.set(key, structuredClone(value)),
    delete: (key) => void values.delete(key),
    audited: () =>
      written.filter(([query]) => query.includes("INTO audit")).map((it) => JSON.parse(it.at(-1))),
  };
}

/** A platform whose clock the test moves, with real limits that are kept in memory only. */
export function fakePlatform() {
  const counters = new CounterCache({ get() {}, put() {}, count: () => 0, deleteLimit() {} });
  const platform = {
    nowMs: Date.UTC(2030, 0, 1),
    now: () => platform.nowMs,
    random: () => 0,
    expose: (instance) => instance,
    counters,
    limitChecker: new LimitChecker(counters),
  };
  return platform;
}
