import type { BudgetHold, BudgetHoldStore } from "../../core/scheduler/budget-holds.ts";
import { Table } from "../storage/database.ts";

export const CREATE_BUDGET_HOLDS =
  "CREATE TABLE holds (id TEXT PRIMARY KEY, record TEXT NOT NULL) WITHOUT ROWID";

/** One row for each call in flight that meets a budget of the upstream's. */
export class BudgetHoldTable extends Table implements BudgetHoldStore {
  list(): BudgetHold[] {
    return this.records("SELECT record FROM holds");
  }

  add(hold: BudgetHold): void {
    this.database.write("INSERT INTO holds VALUES (?, ?)", hold.id, JSON.stringify(hold));
  }

  delete(id: string): void {
    this.database.erase("DELETE FROM holds WHERE id = ?", id);
  }
}
