import type { Target } from "../orders.ts";
import {
  HOLD_MS,
  HOT_RATE,
  HOT_SLOTS,
  NARROW_RATE,
  SCARCE_RATE,
  SLOTS,
  tenantRate,
  TIMEOUT_MS,
  TOKEN_RATE,
  USER_RATE,
  type Rate,
} from "../policy.ts";
import {
  objectOf,
  type Call,
  type Edit,
  type RunRecord,
  type Span,
  type Tenant,
  type Visit,
} from "../record.ts";
import { admittedByMs, isAdmitted, leastCharge, METERS, type Meter } from "./charges.ts";
import {
  balanceLoads,
  ceilingDuring,
  rateLoads,
  slotLoads,
  type Grant,
  type Hold,
  type Load,
} from "./excess.ts";
import { groupBy, sumOf, timeOf, type Findings } from "./findings.ts";
import { leaseGaps } from "./leases.ts";

const grantOf = (call: Call, meter: Meter = "requests"): Grant => ({
  startMs: call.sentAtMs,
  endMs: admittedByMs(call),
  amount: leastCharge(call, meter),
});

/** From the upstream's first sight of a call until the first thing that lets the gateway end it. */
function holdOf(record: RunRecord, call: Call, visit: Visit, ...keepers: Target[]): Hold {
  const askedAtMs = call.sentAtMs;
  const causesMs = [
    visit.doneAtMs,
    visit.socket?.actedAtMs,
    call.socket?.actedAtMs,
    call.apiKey?.revocation?.startMs,
  ].filter((atMs) => atMs !== undefined);
  const endMs = Math.min(...causesMs, call.endedAtMs, askedAtMs + TIMEOUT_MS);
  // A restarted object forgets the slots of the requests that are open.
  const restarts = record.faultsDuring(
    { startMs: askedAtMs, endMs },
    objectOf(call.tenant),
    ...keepers,
  );
  return {
    askedAtMs,
    startMs: visit.atMs,
    endMs: Math.min(endMs, ...restarts.map((it) => it.startMs)),
  };
}

/** A body above `max_body`, or a stream that finds no slot, is ended by the gateway at a time of its own. */
const runsItsCourse = (call: Call): boolean =>
  call.route !== "job" &&
  call.client !== "oversize" &&
  (call.route !== "lines" || call.status === 200);

class LimitCheck {
  readonly #record: RunRecord;
  readonly #findings: Findings;

  constructor(record: RunRecord, findings: Findings) {
    this.#record = record;
    this.#findings = findings;
  }

  tenantRates(tenant: Tenant, calls: readonly Call[]): void {
    const { name, algorithm } = tenant;
    this.#rate(
      `Requests within a ${algorithm}`,
      name,
      calls.map((it) => grantOf(it)),
      tenantRate(algorithm),
    );
    for (const [user, own] of groupBy(calls, (call) => call.user))
      this.#rate(
        "Requests within a user's rate",
        `${name}/${user}`,
        own.map((it) => grantOf(it)),
        USER_RATE,
      );
    const usages = calls.map((call) => grantOf(call, "tokens")).filter(({ amount }) => amount > 0);
    this.#rate("Tokens within a budget", name, usages, TOKEN_RATE);
    const scarce = calls.filter(({ route }) => route === "scarce").map((call) => grantOf(call));
    this.#rate("Requests within a flooded rate", name, scarce, SCARCE_RATE);
    const pooled = calls.filter(({ route }) => route === "pooled").map((call) => grantOf(call));
    this.#judge(
      "Requests within an edited balance",
      name,
      balanceLoads(pooled, this.#edits(tenant, "allowance")),
    );
  }

  tenantSlots(tenant: Tenant, calls: readonly Call[]): void {
    const holdsOf = (chosen: (call: Call) => boolean, fromMs?: (call: Call) => number): Hold[] =>
      calls
        .filter((call) => runsItsCourse(call) && chosen(call))
        .map((call) => {
          const hold = holdOf(this.#record, call, call.visits[0] as Visit);
          return { ...hold, startMs: fromMs?.(call) ?? hold.startMs };
        });
    // A standing stream or a socket gives its `concurrent` slot back as it opens.
    const inFlight = holdsOf(({ route }) => route !== "events" && route !== "socket");
    const streams = holdsOf(
      ({ stream, socket }) => (stream ?? socket) !== undefined,
      (call) => call.answeredAtMs ?? Infinity,
    );
    const ownSlots = this.#edits(tenant, "own-slots");
    this.#slots("Calls in flight", tenant.name, inFlight, SLOTS.inflight);
    this.#slots("Open streams and sockets", tenant.name, streams, SLOTS.viewers);
    this.#judge(
      "Calls in flight, under an edited limit",
      tenant.name,
      slotLoads(inFlight, (span) => ceilingDuring(ownSlots, span)),
    );
  }

  hotTenant({ name, algorithm }: Tenant, calls: readonly Call[]): void {
    const grants = calls.map((call) => grantOf(call));
    const holds = calls.map((call) => holdOf(this.#record, call, call.visits[0] as Visit));
    this.#rate(`Leased requests within a ${algorithm}`, name, grants, { ...HOT_RATE, algorithm });
    this.#slots("Leased calls in flight", name, holds, HOT_SLOTS);
  }

  /** A job is unfinished at least until its first attempt has been answered. */
  backlogs(): void {
    for (const [{ name }, jobs] of groupBy(this.#record.jobs.values(), ({ call }) => call.tenant)) {
      const holds = jobs.map(({ call, acceptedAtMs, canceledAtMs = Infinity }) => {
        const [first] = call.visits;
        const endMs = Math.min(canceledAtMs, first?.doneAtMs ?? first?.atMs ?? 0);
        return { askedAtMs: call.sentAtMs, startMs: acceptedAtMs, endMs };
      });
      this.#slots("Unfinished jobs", name, holds, SLOTS.backlog);
    }
  }

  upstreams(calls: readonly Call[]): void {
    const visitsTo = (name: string): [Call, Visit][] =>
      calls.flatMap((call) =>
        call.visits
          .filter(({ upstream }) => upstream === name)
          .map((visit): [Call, Visit] => [call, visit]),
      );
    const pool = visitsTo("pool")
      .filter(([call]) => runsItsCourse(call))
      .map(([call, visit]) =>
        holdOf(this.#record, call, visit, { binding: "UPSTREAM", name: "pool" }),
      );
    const narrow = visitsTo("narrow").map(([call, visit]) => ({
      startMs: call.sentAtMs,
      endMs: visit.atMs,
      amount: 1,
    }));
    this.#slots("Calls within an upstream's slots", "pool", pool, SLOTS.pool);
    this.#rate("Calls within an upstream's rate", "narrow", narrow, NARROW_RATE);
  }

  /** Exact, where the rates are not: one charge that a crash has given back shows here. */
  odometers(): void {
    for (const { tenant, calls, before, after } of this.#record.rounds) {
      // A hold that a kill has left may expire within so long a round, and then costs less than its call.
      const mayExpire =
        after.endMs - before.startMs >= HOLD_MS &&
        this.#record.faultsDuring({ startMs: before.startMs, endMs: after.endMs }).length > 0;
      for (const meter of METERS) {
        if (meter === "tokens" && mayExpire) continue;
        const answered = calls.filter((call) => admittedByMs(call) < after.startMs);
        const least = sumOf(answered, (call) => leastCharge(call, meter));
        const charged = after[meter] - before[meter] + (meter === "tokens" ? after.heldTokens : 0);
        this.#findings.expect(
          "No charge is forgotten",
          charged >= least,
          () =>
            `${tenant.name} used ${least} ${meter} from ${timeOf(before.startMs)} to ${timeOf(after.endMs)}, and was charged ${charged}`,
        );
      }
    }
  }

  #edits(tenant: Tenant, limit: Edit["limit"]): Edit[] {
    return this.#record.edits.filter((edit) => edit.tenant === tenant && edit.limit === limit);
  }

  #rate(check: string, who: string, grants: readonly Grant[], rate: Rate): void {
    this.#judge(check, who, rateLoads(grants, rate, this.#record.scales));
  }

  #slots(check: string, who: string, holds: readonly Hold[], slots: number): void {
    const slotsDuring = (span: Span): number => slots * ceilingDuring(this.#record.scales, span);
    this.#judge(check, who, slotLoads(holds, slotsDuring));
  }

  #judge(check: string, who: string, loads: readonly Load[]): void {
    for (const { used, allowed, startMs, endMs } of loads) {
      this.#findings.measure(
        check,
        used,
        allowed,
        () =>
          `${who} had ${used} of ${allowed.toFixed(1)} from ${timeOf(startMs)} to ${timeOf(endMs)}`,
      );
    }
  }
}

export function checkLimits(record: RunRecord, findings: Findings): void {
  const check = new LimitCheck(record, findings);
  const admitted = record.calls.filter(isAdmitted);
  for (const [tenant, calls] of groupBy(admitted, (call) => call.tenant)) {
    if (tenant.role === "hot") check.hotTenant(tenant, calls);
    if (tenant.role !== "busy") continue;
    check.tenantRates(tenant, calls);
    check.tenantSlots(tenant, calls);
  }
  check.backlogs();
  check.upstreams(admitted);
  check.odometers();
  const gaps = leaseGaps(record);
  findings.expect("Leases were put to the test", gaps.length === 0, () => gaps.join(". "));
}
