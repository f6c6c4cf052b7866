import type { KeepTerms } from "../../core/limits/hold.ts";
import type { Resumable, Scheduler, Ticket } from "../../core/scheduler/scheduler.ts";
import type { Closing, Outcome } from "../../core/scheduler/types.ts";
import { DAY_MS } from "../../lib/util/units.ts";
import { Table, type Database } from "../storage/database.ts";

// The state leads the key, so that a waking object reads no expired ticket.
export const CREATE_KEPT_TICKETS = `
  CREATE TABLE kept_tickets (
    is_expired INTEGER NOT NULL,
    id TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (is_expired, id)
  ) WITHOUT ROWID`;

/** How a ticket ends whose holder has vanished. It may have called the upstream, so the charge stays. */
export const VANISHED: Closing = { wasSent: true, used: {}, brokeOff: false };

/** How long after its expiry a settlement still corrects a ticket's charge. */
const EXPIRED_KEPT_MS = DAY_MS;
const FORGET_INTERVAL_MS = 3_600_000;

interface Row extends Resumable {
  readonly id: string;
  readonly expiresAtMs: number;
}

/** The tickets that outlive their requests. They are stored, and take their slots again after a restart. */
export class KeptTickets extends Table {
  readonly #scheduler: Scheduler;
  readonly #live = new Map<string, { readonly row: Row; readonly ticket: Ticket }>();
  /** No ticket expires before this. */
  nextExpiryMs = Infinity;
  #forgotAtMs = -Infinity;

  constructor(database: Database, scheduler: Scheduler) {
    super(database);
    this.#scheduler = scheduler;
    for (const row of this.records<Row>("SELECT record FROM kept_tickets WHERE is_expired = 0"))
      this.#track(row, scheduler.resume(row));
  }

  add(ticket: Ticket, { id, ttlMs }: KeepTerms, nowMs: number): void {
    const resumable = ticket.resumable();
    if (!resumable) throw new Error("The ticket has no place to keep");
    this.#put({ ...resumable, id, expiresAtMs: nowMs + ttlMs }, ticket);
  }

  /** Extends a ticket. Returns false if it has ended or expired, as its slots may be another's by now. */
  renew({ id, ttlMs }: KeepTerms, nowMs: number): boolean {
    const kept = this.#live.get(id);
    if (kept) this.#put({ ...kept.row, expiresAtMs: nowMs + ttlMs }, kept.ticket);
    return kept !== undefined;
  }

  /** Ends a ticket, or corrects what an expired one was charged. Only the first time counts, and returns true. */
  settle(id: string, closing: Closing, outcome: Outcome | undefined, nowMs: number): boolean {
    const [row] = this.records<Row>(
      "DELETE FROM kept_tickets WHERE is_expired IN (0, 1) AND id = ? RETURNING record",
      id,
    );
    if (!row) return false;
    const ticket = this.#live.get(id)?.ticket;
    this.#live.delete(id);
    if (outcome) ticket?.report(outcome, nowMs);
    if (ticket) ticket.close(closing, nowMs);
    else this.#scheduler.correct(row, closing, nowMs);
    return true;
  }

  /** Frees the slots of the tickets that have run out. Each costs its reservation. */
  expire(nowMs: number): void {
    if (nowMs < this.nextExpiryMs) return;
    this.nextExpiryMs = Infinity;
    for (const [id, { row, ticket }] of this.#live) {
      if (row.expiresAtMs > nowMs) {
        this.nextExpiryMs = Math.min(this.nextExpiryMs, row.expiresAtMs);
        continue;
      }
      this.#live.delete(id);
      const query = "UPDATE kept_tickets SET is_expired = 1 WHERE is_expired = 0 AND id = ?";
      this.database.erase(query, id);
      ticket.close(VANISHED, nowMs);
      this.#forgetExpired(nowMs);
    }
  }

  #forgetExpired(nowMs: number): void {
    if (nowMs - this.#forgotAtMs < FORGET_INTERVAL_MS) return;
    this.#forgotAtMs = nowMs;
    const query = "DELETE FROM kept_tickets WHERE is_expired = 1 AND record ->> 'expiresAtMs' < ?";
    this.database.erase(query, nowMs - EXPIRED_KEPT_MS);
  }

  #put(row: Row, ticket: Ticket): void {
    this.database.write(
      "INSERT INTO kept_tickets VALUES (0, ?, ?) ON CONFLICT DO UPDATE SET record = excluded.record",
      row.id,
      JSON.stringify(row),
    );
    this.#track(row, ticket);
  }

  #track(row: Row, ticket: Ticket): void {
    this.#live.set(row.id, { row, ticket });
    this.nextExpiryMs = Math.min(this.nextExpiryMs, row.expiresAtMs);
  }
}
