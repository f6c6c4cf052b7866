import type { Charge } from "../../core/cost/charge.ts";
import type { HeldAmount } from "../../core/limits/hold.ts";
import type { CountLimit, LimitCost } from "../../core/limits/limit.ts";
import { Table } from "../storage/database.ts";

// The state leads the key, so that a waking object reads no expired hold.
export const CREATE_HOLDS = `
  CREATE TABLE holds (
    is_expired INTEGER NOT NULL,
    id TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (is_expired, id)
  ) WITHOUT ROWID`;

/** What one expiry has charged one partition. Its time decides which window a refund goes to. */
export interface ExpiryCharge {
  readonly partitionKey: string;
  readonly amount: number;
  readonly atMs: number;
}

/** Room in some limits, which outlives a request and a restart. */
export interface Hold {
  readonly id: string;
  readonly amounts: readonly HeldAmount[];
  readonly expiresAtMs: number;
  /** What it costs if it expires unsettled. */
  readonly ifExpired: Charge;
  /** Set once it outlives its request: how long it lives from its latest renewal. */
  readonly ttlMs?: number;
  /** The slots that it has taken over from its request. */
  readonly slots?: readonly LimitCost<CountLimit>[];
  /** What an expiry has charged already. */
  readonly charged?: Pick<Charge, "tokens" | "spend">;
  /** What the limits can still give back of that, the latest first. */
  readonly refundable?: readonly ExpiryCharge[];
}

/** The hold of work that is not metered, and so keeps only slots. */
export type SlotsHold = Required<Pick<Hold, "id" | "expiresAtMs" | "ttlMs" | "slots">>;

/** What a hold has cost each limit. It takes the hold's place until the counters are written. */
export interface SettledHold {
  readonly id: string;
  readonly costs: readonly HeldAmount[];
  readonly settledAtMs: number;
}

/** A tenant's holds. One that has expired is kept for a while, for a settlement that comes late. */
export class HoldTable extends Table {
  listUnexpired(): (Hold | SlotsHold | SettledHold)[] {
    return this.records("SELECT record FROM holds WHERE is_expired = 0");
  }

  listExpired(): Hold[] {
    return this.records("SELECT record FROM holds WHERE is_expired = 1");
  }

  put(hold: Hold | SlotsHold | SettledHold): void {
    this.database.write(
      "INSERT INTO holds VALUES (0, ?, ?) ON CONFLICT DO UPDATE SET record = excluded.record",
      hold.id,
      JSON.stringify(hold),
    );
  }

  delete(id: string): void {
    this.database.erase("DELETE FROM holds WHERE is_expired = 0 AND id = ?", id);
  }

  putExpired(hold: Hold): void {
    this.database.write(
      "INSERT INTO holds VALUES (1, ?, ?) ON CONFLICT DO UPDATE SET record = excluded.record",
      hold.id,
      JSON.stringify(hold),
    );
  }

  /** Removes an expired hold, and returns it. */
  takeExpired(id: string): Hold | undefined {
    const where = "FROM holds WHERE is_expired = 1 AND id = ?";
    const [hold] = this.records<Hold>(`SELECT record ${where}`, id);
    if (hold) this.database.erase(`DELETE ${where}`, id);
    return hold;
  }

  deleteExpired(beforeMs: number): void {
    const query = "DELETE FROM holds WHERE is_expired = 1 AND record ->> 'expiresAtMs' < ?";
    this.database.erase(query, beforeMs);
  }

  isEmpty(): boolean {
    return this.database.value("SELECT 1 FROM holds LIMIT 1") === undefined;
  }
}
