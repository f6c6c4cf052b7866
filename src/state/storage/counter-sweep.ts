import { Table } from "./database.ts";

/** The soonest that a sweep follows a write, as an alarm costs a request and a row. */
const SWEEP_DELAY_MS_MIN = 10_000;
const SWEEP_DELAY_MS_MAX = 24 * 3_600_000;
const BATCH_GAP_MS = 200;
/** The rest after a pass, for each row that it read: three hours for a million rows. */
const REST_MS_PER_ROW = 10;
const STATE_KEY = "sweep";

export type Cursor = readonly [rowKey: string, partition: string];

/** What a look at some rows has found. */
export interface Batch {
  readonly rows: number;
  /** When the last of the spend that ever returns will have returned. Null if there is none. */
  readonly fullAtMs: number | null;
  /** Where the next batch begins. Absent at the table's end. */
  readonly next?: Cursor;
}

/** A sweep's stored progress. A table that fits in one batch stores none. */
interface State {
  /** The batches so far, of a pass that is under way. */
  readonly pass?: Batch;
  readonly restsUntilMs?: number;
}

function latest(...timesMs: (number | null | undefined)[]): number | null {
  const finite = timesMs.filter((ms): ms is number => Number.isFinite(ms));
  return finite.length > 0 ? Math.max(...finite) : null;
}

/** Walks through the stored counters, a batch for each alarm, and says when that alarm is due. */
export class CounterSweep extends Table {
  /** When the rows written since the last batch are full. The pass may have gone by them. */
  #writtenFullAtMs = -Infinity;

  noteWritten(fullAtMs: number): void {
    if (fullAtMs < Infinity) this.#writtenFullAtMs = Math.max(this.#writtenFullAtMs, fullAtMs);
  }

  /** When to wake, for rows that are full at `fullAtMs`. */
  dueAtMs(fullAtMs: number, nowMs: number): number {
    const { pass, restsUntilMs = 0 } = this.#state;
    if (pass) return nowMs + BATCH_GAP_MS;
    const wantedMs = Math.max(fullAtMs, restsUntilMs, nowMs + SWEEP_DELAY_MS_MIN);
    return Math.min(wantedMs, nowMs + SWEEP_DELAY_MS_MAX);
  }

  /** Sweeps the next batch. Returns when to go on, or nothing if no row will ever be full. */
  step(sweepAfter: (cursor: Cursor) => Batch, nowMs: number): number | undefined {
    const { pass, restsUntilMs } = this.#state;
    // The alarm also goes off for other ends, such as a hold's expiry.
    if (restsUntilMs !== undefined && nowMs < restsUntilMs) return restsUntilMs;
    const batch = sweepAfter(pass?.next ?? ["", ""]);
    const rows = (pass?.rows ?? 0) + batch.rows;
    const fullAtMs = latest(batch.fullAtMs, pass?.fullAtMs, pass && this.#writtenFullAtMs);
    this.#writtenFullAtMs = -Infinity;

    if (batch.next) {
      this.database.put(STATE_KEY, { pass: { rows, fullAtMs, next: batch.next } });
      return nowMs + BATCH_GAP_MS;
    }
    if (pass) this.database.put(STATE_KEY, { restsUntilMs: nowMs + rows * REST_MS_PER_ROW });
    else if (restsUntilMs !== undefined) this.database.delete(STATE_KEY);
    return fullAtMs === null ? undefined : this.dueAtMs(fullAtMs, nowMs);
  }

  get #state(): State {
    return this.database.get<State>(STATE_KEY) ?? {};
  }
}
