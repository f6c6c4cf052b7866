import { DurableObject } from "cloudflare:workers";
import { shown } from "../src/budget/money.ts";
import type { Env } from "../src/gate/env.ts";
import { isAnonymous, tenantIdOf } from "../src/identity/caller.ts";
import { setBounded } from "../src/limits/bounded-map.ts";
import { ControlAllowance } from "../src/limits/control-allowance.ts";
import type { Refused } from "../src/limits/ledger.ts";
import { RATE_METERS, type Demand, type Violation } from "../src/limits/limit.ts";
import { Settlement } from "../src/limits/settlement.ts";
import { areAllExempt, noteAdmitted, noteUnsent, withExemptions } from "../src/policy/control.ts";
import { demandsOf, reservedBy } from "../src/policy/demands.ts";
import type { Facts, Who } from "../src/policy/facts.ts";
import type { PolicyLoader } from "../src/policy/load.ts";
import type { PlanCatalog } from "../src/policy/plan-catalog.ts";
import { OPERATOR } from "../src/storage/audit-log.ts";
import { streamBudget } from "../src/streams/budget.ts";
import { log } from "../src/telemetry/log.ts";
import { isBudget, readBudgets, Reservations, type BudgetUse } from "../src/tenant/budget-use.ts";
import { callersPlans } from "../src/tenant/callers-plans.ts";
import { splitSubmission } from "../src/tenant/job-counts.ts";
import { OwnRouteLimit } from "../src/tenant/own-route-limit.ts";
import {
  KEY_INVALID,
  PLANS_UNKNOWN,
  SUSPENDED,
  type Acquired,
  type Asides,
  type ByPlans,
  type Denied,
  type Entered,
  type Granted,
  type PlansRef,
  type Purpose,
  type TenantRpc,
} from "../src/tenant/rpc.ts";
import { UnansweredCalls } from "../src/tenant/unanswered-calls.ts";
import { ShedMemory } from "../src/upstream/shed-memory.ts";
import { Slowdowns } from "../src/upstream/slowdowns.ts";
import type { UsageBatch, UsageQuery, UsageReading } from "../src/usage/rpc.ts";
import { Office } from "./office.ts";
import { Permit } from "./permit.ts";
import { TenantParts } from "./tenant-parts.ts";

const MANAGERS_RESERVE_PER_SECOND = 10;
const OVERFLOW_LOG_MS = 60_000;
const OVERFLOWS_LOGGED_MAX = 256;
const STILL_WELCOME: Granted<Permit> = { kind: "admitted", readings: [], delayMs: 0, shadowed: [] };
const RESERVED_METERS = ["tokens", "spend"] as const;

/** One tenant's limits and streams. No decision has an `await` in it, so none can interleave. */
export abstract class Tenant extends DurableObject<Env> implements TenantRpc {
  protected abstract readonly loadPolicy: PolicyLoader;
  readonly #parts = new TenantParts(this.ctx);
  readonly #ownRouteLimit = new OwnRouteLimit();
  readonly #managersReserve = new OwnRouteLimit(MANAGERS_RESERVE_PER_SECOND);
  readonly #sheds = new ShedMemory();
  readonly #slowdowns = new Slowdowns();
  readonly #controls = new ControlAllowance();
  readonly #unanswered = new UnansweredCalls();
  readonly #reservations = new Reservations();
  readonly #overflowLoggedAtMs = new Map<string, number>();

  constructor(ctx: DurableObjectState, env: Env) {
    super(ctx, env);
    // An earlier instance in this isolate may have been aborted with its buffers still counted.
    if (ctx.id.name !== undefined) streamBudget.reset(ctx.id.name);
  }

  acquire(facts: Facts, ref?: PlansRef): ByPlans<Acquired<Permit> & Asides> {
    if (facts.calls.length === 0) return this.#denial(facts) ?? STILL_WELCOME;
    const plans = this.#plans(ref);
    if (!plans) return PLANS_UNKNOWN;
    const answer = this.#denial(facts) ?? this.#admit(plans, facts);
    const debugForMs = (this.#parts.standing.settings.debugUntilMs ?? 0) - Date.now();
    if (debugForMs <= 0) return answer;
    const { requestId, tenant, loggedUser: user = facts.user, route, plan } = facts;
    const readings = "readings" in answer ? answer.readings : [];
    const limits = readings.map(({ name, meter, remaining }) => ({
      name,
      remaining: shown(remaining, meter),
    }));
    log("decision", {
      request_id: requestId,
      tenant,
      user,
      route,
      plan,
      decision: answer.kind,
      limits,
    });
    return { ...answer, debugForMs };
  }

  acquireStream(facts: Facts, ref?: PlansRef): ByPlans<Granted<Permit> | Refused | Denied> {
    const plans = this.#plans(ref);
    if (!plans) return PLANS_UNKNOWN;
    const plan = this.#parts.standing.planOf(plans, facts, Date.now());
    const demands = demandsOf(plan, { ...facts, isStream: true }).filter(
      ({ limit }) => limit.meter === "streams",
    );
    return this.#denial(facts) ?? this.#decide(facts, demands, true);
  }

  assignedPlan(ref?: PlansRef): ByPlans<string | undefined> {
    const plans = this.#plans(ref);
    return plans ? this.#parts.standing.assignedPlan(plans) : PLANS_UNKNOWN;
  }

  enter(
    who: Who,
    actor: string,
    purpose: Purpose,
    ref?: PlansRef,
  ): ByPlans<Entered<Office> | Refused | Denied> {
    const plans = this.#plans(ref);
    if (!plans) return PLANS_UNKNOWN;
    const denial = this.#denial(who);
    // A suspended tenant may still look, and so learn why it is refused.
    if (denial && !(denial === SUSPENDED && purpose === "read")) return denial;
    const refused = this.#ownRouteLimit.take(Date.now());
    // A caller who uses up the limit must not keep a manager from revoking its key.
    const isLetIn = !refused || (purpose === "manage" && !this.#managersReserve.take(Date.now()));
    return isLetIn ? this.#openOffice(plans, who, actor) : refused;
  }

  enterAsOperator(tenant: string, ref?: PlansRef): ByPlans<Entered<Office>> {
    const plans = this.#plans(ref);
    if (!plans) return PLANS_UNKNOWN;
    const basePlan = plans.planNameFor(tenantIdOf(tenant), this.#parts.standing.settings.seenPlan);
    return this.#openOffice(plans, { tenant, plan: basePlan, basePlan }, OPERATOR);
  }

  recordUsage(batch: UsageBatch): Promise<void> {
    return this.#parts.recordUsage(batch);
  }

  readUsage(query: UsageQuery): UsageReading {
    return this.#parts.usage.read(query, Date.now());
  }

  override alarm(): Promise<void> {
    return this.#parts.sweep();
  }

  #plans(ref: PlansRef | undefined): PlanCatalog | undefined {
    return callersPlans(this.loadPolicy(this.env), ref);
  }

  #openOffice(plans: PlanCatalog, who: Who, actor: string): Entered<Office> {
    const { standing } = this.#parts;
    const office = new Office(this.#parts, plans, who, actor);
    return {
      kind: "entered",
      plan: standing.planNameOf(plans, who),
      basePlan: who.basePlan,
      assignedPlan: standing.assignedPlan(plans),
      office,
    };
  }

  #denial({ key, keyHash }: Who): Denied | undefined {
    const { keys, standing } = this.#parts;
    // A job keeps its key's id, for `per`, but not its hash: it was accepted while the key stood.
    if (key !== undefined && keyHash !== undefined && !keys.confirms(key, keyHash, Date.now()))
      return KEY_INVALID;
    return standing.settings.isSuspended ? SUSPENDED : undefined;
  }

  #admit(plans: PlanCatalog, asked: Facts): Acquired<Permit> & Asides {
    const { standing } = this.#parts;
    const nowMs = Date.now();
    if (standing.planNameOf(plans, asked) !== asked.plan)
      return { kind: "reassigned", assignedPlan: standing.assignedPlan(plans) };
    const facts = { ...asked, calls: withExemptions(asked.calls, this.#controls, nowMs) };
    const isExempt = areAllExempt(facts.calls);
    const shed =
      facts.lane === undefined || isExempt
        ? undefined
        : this.#sheds.recall(facts.lane, nowMs, facts.supersedes, facts.calls[0]?.model);
    if (shed) return shed;

    const plan = standing.planOf(plans, facts, nowMs);
    const demands = demandsOf(plan, facts);
    const submission = facts.isSubmission ? splitSubmission(demands) : undefined;
    this.#pace(facts, demands, facts.refillFactor);
    const decision = this.#decide(facts, submission?.now ?? demands, facts.lane !== undefined);
    if (decision.kind === "refused") {
      const budgets = this.#readBudgets(facts, demands, decision.violations);
      return { ...decision, varies: plan.varies, budgets };
    }
    if (!isAnonymous(facts.tenant)) standing.noteSeenPlan(plans, facts.basePlan, nowMs);
    noteAdmitted(facts.calls, this.#controls);
    // Tokens and spend are only reserved so far, and are read when the request settles.
    const budgets = this.#readBudgets(
      facts,
      demands.filter(
        ({ limit }) => limit.meter === "requests" || decision.shadowed.includes(limit.name),
      ),
    );
    return submission || budgets || isExempt
      ? { ...decision, isExempt, jobCounts: submission?.jobCounts, budgets }
      : decision;
  }

  #readBudgets(
    { tenant }: Facts,
    demands: readonly Demand[],
    violations: readonly Violation[] = [],
  ): BudgetUse[] | undefined {
    const budgets = demands.filter(isBudget);
    return budgets.length === 0 || isAnonymous(tenant)
      ? undefined
      : readBudgets(this.#parts.books.ledger, this.#reservations, budgets, violations, Date.now());
  }

  #decide(facts: Facts, demands: Demand[], needsPermit: boolean): Granted<Permit> | Refused {
    // Another object may yet refuse the request, which is then refunded whole.
    const refundable =
      facts.lane === undefined && !facts.isSubmission ? RESERVED_METERS : RATE_METERS;
    const terms = { lifetimeMs: facts.lifetimeMs, refundable };
    const decision = this.#parts.books.ledger.decide(demands, terms, Date.now());
    for (const limit of decision.overflowed ?? []) this.#logOverflow(facts.tenant, limit);
    if (decision.kind === "refused") return decision;
    const { holding, openCharges, ...granted } = decision;
    if (!holding && openCharges.length === 0 && !needsPermit) return granted;

    const permit = new Permit({
      facts,
      slots: holding,
      streams: this.#parts.streams,
      unanswered: this.#unanswered,
      onUnsent: () => noteUnsent(facts.calls, this.#controls),
      settlement: new Settlement(openCharges, reservedBy(facts)),
      unreserve: this.#reservations.hold(
        demands.filter(({ limit }) => !granted.shadowed.includes(limit.name)),
      ),
      denial: () => this.#denial(facts),
      readBudgets: () => this.#readBudgets(facts, demands),
      onNews: ({ shed, ...slowdown }) => {
        if (shed && facts.lane !== undefined) this.#sheds.remember(facts.lane, shed, Date.now());
        if (slowdown.refillFactor >= 1) return;
        this.#slowdowns.note(facts.calls[0]?.model, slowdown, Date.now());
        this.#pace(facts, demands);
      },
    });
    return { ...granted, permit };
  }

  /** A request's own line says it too, but may be left out by sampling. */
  #logOverflow(tenant: string, limit: string): void {
    const nowMs = Date.now();
    if (nowMs - (this.#overflowLoggedAtMs.get(limit) ?? -Infinity) < OVERFLOW_LOG_MS) return;
    setBounded(this.#overflowLoggedAtMs, limit, nowMs, OVERFLOWS_LOGGED_MAX);
    log("partition_overflow", { tenant, limit });
  }

  /** Sets the buckets that a call meets to the refill that its own model's quota allows. */
  #pace({ calls }: Facts, demands: readonly Demand[], callersFactor?: number): void {
    const nowMs = Date.now();
    const pace = this.#slowdowns.paceOf(calls[0]?.model, nowMs, callersFactor);
    if (pace) this.#parts.books.ledger.slow(demands, pace.refillFactor, nowMs, pace.slowdownMs);
  }
}
