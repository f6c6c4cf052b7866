import type { Charge } from "../../core/cost/charge.ts";
import { Table } from "../storage/database.ts";

export const CREATE_CHARGES = `
  CREATE TABLE charges (position INTEGER PRIMARY KEY, hold_id TEXT, record TEXT NOT NULL);
  CREATE INDEX provisional_charges ON charges (hold_id) WHERE hold_id IS NOT NULL;`;

/** A tenant's charges: one row for each metered call. */
export class ChargeLedger extends Table {
  /** Stores a charge. It replaces the provisional charge of the same id, if there is one. */
  record(charge: Charge, _nowMs: number): void {
    this.database.erase("DELETE FROM charges WHERE hold_id = ?", charge.id);
    const holdId = charge.isProvisional ? charge.id : undefined;
    this.database.write("INSERT INTO charges VALUES (NULL, ?, ?)", holdId, JSON.stringify(charge));
  }

  /** What a hold was charged when it expired, until a settlement replaces that. */
  provisional(id: string): Charge | undefined {
    return this.records<Charge>("SELECT record FROM charges WHERE hold_id = ?", id)[0];
  }
}
