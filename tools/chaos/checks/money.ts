// The two promises about money, judged by the provider's own bill.
import { HOLD_MS } from "../policy.ts";
import type { Bill, Books, Call, ChargeRow, RunRecord, Visit } from "../record.ts";
import { nanosOf } from "../upstream/bill.ts";
import { describeCall, groupBy, sumOf, timeOf, type Findings } from "./findings.ts";

/** For a settlement to reach storage after its answer has ended, if its object has just restarted. */
const SETTLING_MS = 10_000;

interface Billed {
  readonly call: Call;
  readonly visit: Visit;
  readonly bill: Bill;
  readonly rows: readonly ChargeRow[];
  /** Whether the Worker was killed before it could settle the call, so that its hold expired. */
  readonly isLost: boolean;
}

/** The calls that the provider billed to one tenant, in the order of their arrival. */
function billedTo(record: RunRecord, { tenant, rows: all }: Books): Billed[] {
  const rowsById = groupBy(all, ({ requestId }) => requestId);
  const own = record.calls.filter((call) => call.tenant === tenant);
  const billed = own.flatMap((call) =>
    call.visits.flatMap((visit): Billed[] => {
      const { bill, requestId = "", doneAtMs = 0 } = visit;
      if (!bill) return [];
      const rows = rowsById.get(requestId) ?? [];
      const endMs = Math.max(call.endedAtMs, doneAtMs) + SETTLING_MS;
      const kills = record.faultsDuring({ startMs: visit.atMs - SETTLING_MS, endMs });
      const isKilled = kills.some((kill) => kill.endMs >= call.sentAtMs);
      return [{ call, visit, bill, rows, isLost: isKilled && rows[0]?.basis === "estimated" }];
    }),
  );
  return billed.toSorted((a, b) => a.visit.atMs - b.visit.atMs);
}

/** Promise 9. A lost call counts in full while its hold lasts, and then at what its expiry cost. */
export function checkBudgets(record: RunRecord, findings: Findings): void {
  for (const books of record.books) {
    const { tenant } = books;
    const billed = billedTo(record, books);
    const payments = record.payments.filter((it) => it.tenant === tenant);
    const inputNanos = Math.max(0, ...billed.map(({ bill }) => nanosOf(bill.input, 0)));
    for (const [at, { visit }] of billed.entries()) {
      const paid = sumOf(payments, ({ nanos, atMs }) => (atMs <= visit.atMs ? nanos : 0));
      const used = sumOf(billed.slice(0, at + 1), ({ call, bill, rows, isLost }) =>
        isLost && visit.atMs >= call.sentAtMs + HOLD_MS ? (rows[0]?.nanos ?? 0) : bill.nanos,
      );
      findings.measure(
        "The provider bills the credit and one input at most",
        used,
        paid + inputNanos,
        () => `${tenant.name} had paid ${paid} nanos at ${timeOf(visit.atMs)}, and used ${used}`,
      );
    }
    const paid = sumOf(payments, ({ nanos }) => nanos);
    findings.expect(
      "Each payment counts once",
      books.creditNanos === paid,
      () => `${tenant.name} paid ${paid} nanos, and has a credit of ${books.creditNanos}`,
    );
  }
}

function checkSums(books: Books, findings: Findings): void {
  const { tenant, rows, lostNanos, lostTokens, reported, heldNanos } = books;
  const [nanos, tokens] = [sumOf(rows, (it) => it.nanos), sumOf(rows, (it) => it.tokens)];
  const same = (check: string, what: string, figure: number, sum: number): void =>
    findings.expect(
      check,
      figure === sum,
      () => `${tenant.name}'s ${what} is ${figure}, and its rows add up to ${sum}`,
    );
  findings.expect("Every hold ends", heldNanos === 0, () => `${tenant.name} holds ${heldNanos}`);
  for (const [name, lost] of Object.entries(lostNanos))
    same("The rows add up to what each limit lost", `loss of ${name}`, lost, nanos);
  same("The rows add up to what each limit lost", "loss of tokens", lostTokens, tokens);
  same("The rows add up to the usage report", "reported spend", reported.nanos, nanos);
  same("The rows add up to the usage report", "count of tokens", reported.tokens, tokens);
}

/** Promise 10. */
export function checkBills(record: RunRecord, findings: Findings): void {
  const wasKilled = record.faults.some(({ target }) => !target);
  for (const books of record.books) {
    checkSums(books, findings);
    const billed = billedTo(record, books);
    for (const { call, bill, rows, isLost } of billed) {
      const [row] = rows;
      const describe = (): string =>
        `${describeCall(call)} was billed ${JSON.stringify(bill)}, and has ${JSON.stringify(rows)}`;
      findings.expect("A billed call has one row", rows.length === 1, describe);
      if (!row) continue;
      if (isLost) {
        const isFair = row.nanos > 0 && row.nanos <= bill.nanos;
        findings.expect("A call that a kill cut off costs its bill at most", isFair, describe);
        continue;
      }
      const isExact = row.nanos === bill.nanos && row.tokens === bill.input + bill.output;
      const kind = call.ending === "left" ? "A call that was left" : "Any other call";
      findings.expect(`${kind} costs exactly its bill`, isExact, describe);
    }

    const matched = new Set(billed.flatMap(({ rows }) => rows));
    // A call that was admitted just before a kill costs its estimated input, though it was never sent.
    const inputNanos = Math.max(0, ...billed.map(({ bill }) => nanosOf(bill.input, 0)));
    for (const row of books.rows.filter((it) => !matched.has(it))) {
      findings.expect(
        "A call that was not billed is free, or after a kill costs its input",
        row.nanos <= (wasKilled && row.basis === "estimated" ? inputNanos : 0),
        () => `${books.tenant.name} has ${JSON.stringify(row)}`,
      );
    }
  }
}
