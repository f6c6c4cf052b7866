import { describeError } from "../../lib/http/refusal.ts";
import { log } from "../../lib/util/log.ts";
import type { Remote } from "../../lib/util/remote.ts";
import { Table, type Database } from "../storage/database.ts";
import { periodStartMs } from "./intervals.ts";
import type { EnrolmentRpc } from "./rpc.ts";

const KEY = "directory_entry";

interface Entry {
  readonly tenant: string;
  /** The end of the last month in which the tenant was charged. */
  readonly untilMs: number;
  readonly isConfirmed: boolean;
}

/**
 * A tenant's entry in the Monitor's directory, by which an export finds it. A month's first charge
 * stores that the entry is owed, so no crash can leave a tenant with a charge unlisted for long.
 */
export class DirectoryEntry extends Table {
  readonly #monitor: () => Remote<EnrolmentRpc>;
  #entry: Entry | undefined;
  /** The last call to the Monitor. Each waits for the one before, so that they arrive in order. */
  #lastCall: Promise<void> = Promise.resolve();

  constructor(database: Database, monitor: () => Remote<EnrolmentRpc>) {
    super(database);
    this.#monitor = monitor;
    this.#entry = database.get<Entry>(KEY);
  }

  get exists(): boolean {
    return this.#entry !== undefined;
  }

  get isOwed(): boolean {
    return this.#entry?.isConfirmed === false;
  }

  /** Notes a charge. Returns whether it is the month's first, which leaves the entry owed. */
  note(tenant: string, nowMs: number): boolean {
    if (nowMs < (this.#entry?.untilMs ?? -Infinity)) return false;
    this.#save({ tenant, untilMs: periodStartMs("month", nowMs, 1), isConfirmed: false });
    return true;
  }

  /** Sends the entry if it is owed. Never rejects. */
  send(): Promise<void> {
    return this.#inTurn(async () => {
      const entry = this.#entry;
      if (!entry || entry.isConfirmed) return;
      await this.#monitor().enrolTenant(entry.tenant, entry.untilMs);
      if (this.#entry === entry) this.#save({ ...entry, isConfirmed: true });
    });
  }

  /** Forgets the entry, as its storage is about to be deleted, and takes it out of the directory. */
  withdraw(): Promise<void> {
    const tenant = this.#entry?.tenant;
    this.#entry = undefined;
    if (tenant === undefined) return Promise.resolve();
    return this.#inTurn(() => this.#monitor().withdrawTenant(tenant));
  }

  #inTurn(call: () => Promise<void>): Promise<void> {
    return (this.#lastCall = this.#lastCall
      .then(call)
      .catch((error: unknown) => log("monitor_unreachable", { cause: describeError(error) })));
  }

  #save(entry: Entry): void {
    this.database.put(KEY, entry);
    this.#entry = entry;
  }
}
