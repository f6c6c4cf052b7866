import { DurableObject } from "cloudflare:workers";
import { shown } from "../src/core/cost/money.ts";
import { ControlAllowance } from "../src/core/limits/control-allowance.ts";
import {
  areAllExempt,
  noteAdmitted,
  noteUnsent,
  withExemptions,
} from "../src/core/limits/control.ts";
import type { Descriptor, Subject } from "../src/core/limits/descriptor.ts";
import type { Refused } from "../src/core/limits/limit-checker.ts";
import { RATE_METERS, type LimitCost, type Violation } from "../src/core/limits/limit.ts";
import { Settlement } from "../src/core/limits/settlement.ts";
import { ShedCache } from "../src/core/scheduler/shed-cache.ts";
import { Slowdowns } from "../src/core/scheduler/slowdowns.ts";
import { streamBudget } from "../src/core/streams/budget.ts";
import { setBounded } from "../src/lib/util/bounded-map.ts";
import { log } from "../src/lib/util/log.ts";
import { isAnonymous, tenantIdOf } from "../src/lib/util/names.ts";
import { limitCostsOf, reservedBy } from "../src/policy/limit-costs.ts";
import type { PolicyLoader } from "../src/policy/load.ts";
import type { PlanCatalog } from "../src/policy/plan-catalog.ts";
import type { Env } from "../src/runtime/env.ts";
import { OPERATOR } from "../src/state/storage/audit-log.ts";
import {
  isBudget,
  readBudgets,
  Reservations,
  type BudgetUse,
} from "../src/state/tenant/budget-use.ts";
import { callersPlans } from "../src/state/tenant/callers-plans.ts";
import { splitSubmission } from "../src/state/tenant/job-counts.ts";
import { ManagementApiLimit } from "../src/state/tenant/own-route-limit.ts";
import {
  KEY_INVALID,
  PLANS_UNKNOWN,
  SUSPENDED,
  type Acquired,
  type ByPlans,
  type DecisionMetadata,
  type Denied,
  type Entered,
  type Granted,
  type PlansRef,
  type Purpose,
  type TenantRpc,
} from "../src/state/tenant/rpc.ts";
import { UnansweredCalls } from "../src/state/tenant/unanswered-calls.ts";
import type { UsageBatch, UsageQuery, UsageReading } from "../src/state/usage/rpc.ts";
import { Permit } from "./permit.ts";
import { TenantAdmin } from "./tenant-admin.ts";
import { TenantState } from "./tenant-state.ts";

const MANAGERS_RESERVE_PER_SECOND = 10;
const OVERFLOW_LOG_MS = 60_000;
const OVERFLOWS_LOGGED_MAX = 256;
const STILL_WELCOME: Granted<Permit> = { kind: "admitted", readings: [], delayMs: 0, shadowed: [] };
const RESERVED_METERS = ["tokens", "spend"] as const;

/** One tenant's limits and streams. No decision has an `await` in it, so none can interleave. */
export abstract class Tenant extends DurableObject<Env> implements TenantRpc {
  protected abstract readonly loadPolicy: PolicyLoader;
  readonly #parts = new TenantState(this.ctx);
  readonly #apiLimit = new ManagementApiLimit();
  readonly #managersReserve = new ManagementApiLimit(MANAGERS_RESERVE_PER_SECOND);
  readonly #sheds = new ShedCache();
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

  acquire(descriptor: Descriptor, ref?: PlansRef): ByPlans<Acquired<Permit> & DecisionMetadata> {
    if (descriptor.calls.length === 0) return this.#denial(descriptor) ?? STILL_WELCOME;
    const plans = this.#plans(ref);
    if (!plans) return PLANS_UNKNOWN;
    const answer = this.#denial(descriptor) ?? this.#admit(plans, descriptor);
    const debugForMs = (this.#parts.settingsStore.settings.debugUntilMs ?? 0) - Date.now();
    if (debugForMs <= 0) return answer;
    const { requestId, tenant, loggedUser: user = descriptor.user, route, plan } = descriptor;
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

  acquireStream(
    descriptor: Descriptor,
    ref?: PlansRef,
  ): ByPlans<Granted<Permit> | Refused | Denied> {
    const plans = this.#plans(ref);
    if (!plans) return PLANS_UNKNOWN;
    const plan = this.#parts.settingsStore.planOf(plans, descriptor, Date.now());
    const limitCosts = limitCostsOf(plan, { ...descriptor, isStream: true }).filter(
      ({ limit }) => limit.meter === "streams",
    );
    return this.#denial(descriptor) ?? this.#decide(descriptor, limitCosts, true);
  }

  assignedPlan(ref?: PlansRef): ByPlans<string | undefined> {
    const plans = this.#plans(ref);
    return plans ? this.#parts.settingsStore.assignedPlan(plans) : PLANS_UNKNOWN;
  }

  enter(
    subject: Subject,
    actor: string,
    purpose: Purpose,
    ref?: PlansRef,
  ): ByPlans<Entered<TenantAdmin> | Refused | Denied> {
    const plans = this.#plans(ref);
    if (!plans) return PLANS_UNKNOWN;
    const denial = this.#denial(subject);
    // A suspended tenant may still look, and so learn why it is refused.
    if (denial && !(denial === SUSPENDED && purpose === "read")) return denial;
    const refused = this.#apiLimit.take(Date.now());
    // A caller who uses up the limit must not keep a manager from revoking its key.
    const isLetIn = !refused || (purpose === "manage" && !this.#managersReserve.take(Date.now()));
    return isLetIn ? this.#openAdmin(plans, subject, actor) : refused;
  }

  enterAsOperator(tenant: string, ref?: PlansRef): ByPlans<Entered<TenantAdmin>> {
    const plans = this.#plans(ref);
    if (!plans) return PLANS_UNKNOWN;
    const basePlan = plans.planNameFor(
      tenantIdOf(tenant),
      this.#parts.settingsStore.settings.seenPlan,
    );
    return this.#openAdmin(plans, { tenant, plan: basePlan, basePlan }, OPERATOR);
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

  #openAdmin(plans: PlanCatalog, subject: Subject, actor: string): Entered<TenantAdmin> {
    const { settingsStore } = this.#parts;
    const admin = new TenantAdmin(this.#parts, plans, subject, actor);
    return {
      kind: "entered",
      plan: settingsStore.planNameOf(plans, subject),
      basePlan: subject.basePlan,
      assignedPlan: settingsStore.assignedPlan(plans),
      office: admin,
    };
  }

  #denial({ key, keyHash }: Subject): Denied | undefined {
    const { keys, settingsStore } = this.#parts;
    // A job keeps its key's id, for `per`, but not its hash: it was accepted while the key stood.
    if (key !== undefined && keyHash !== undefined && !keys.confirms(key, keyHash, Date.now()))
      return KEY_INVALID;
    return settingsStore.settings.isSuspended ? SUSPENDED : undefined;
  }

  #admit(plans: PlanCatalog, asked: Descriptor): Acquired<Permit> & DecisionMetadata {
    const { settingsStore } = this.#parts;
    const nowMs = Date.now();
    if (settingsStore.planNameOf(plans, asked) !== asked.plan)
      return { kind: "reassigned", assignedPlan: settingsStore.assignedPlan(plans) };
    const descriptor = { ...asked, calls: withExemptions(asked.calls, this.#controls, nowMs) };
    const isExempt = areAllExempt(descriptor.calls);
    const shed =
      descriptor.lane === undefined || isExempt
        ? undefined
        : this.#sheds.recall(
            descriptor.lane,
            nowMs,
            descriptor.supersedes,
            descriptor.calls[0]?.model,
          );
    if (shed) return shed;

    const plan = settingsStore.planOf(plans, descriptor, nowMs);
    const limitCosts = limitCostsOf(plan, descriptor);
    const submission = descriptor.isSubmission ? splitSubmission(limitCosts) : undefined;
    this.#pace(descriptor, limitCosts, descriptor.refillFactor);
    const decision = this.#decide(
      descriptor,
      submission?.now ?? limitCosts,
      descriptor.lane !== undefined,
    );
    if (decision.kind === "refused") {
      const budgets = this.#readBudgets(descriptor, limitCosts, decision.violations);
      return { ...decision, varies: plan.varies, budgets };
    }
    if (!isAnonymous(descriptor.tenant))
      settingsStore.noteSeenPlan(plans, descriptor.basePlan, nowMs);
    noteAdmitted(descriptor.calls, this.#controls);
    // Tokens and spend are only reserved so far, and are read when the request settles.
    const budgets = this.#readBudgets(
      descriptor,
      limitCosts.filter(
        ({ limit }) => limit.meter === "requests" || decision.shadowed.includes(limit.name),
      ),
    );
    return submission || budgets || isExempt
      ? { ...decision, isExempt, jobCounts: submission?.jobCounts, budgets }
      : decision;
  }

  #readBudgets(
    { tenant }: Descriptor,
    limitCosts: readonly LimitCost[],
    violations: readonly Violation[] = [],
  ): BudgetUse[] | undefined {
    const budgets = limitCosts.filter(isBudget);
    return budgets.length === 0 || isAnonymous(tenant)
      ? undefined
      : readBudgets(
          this.#parts.durableLimits.limitChecker,
          this.#reservations,
          budgets,
          violations,
          Date.now(),
        );
  }

  #decide(
    descriptor: Descriptor,
    limitCosts: LimitCost[],
    needsPermit: boolean,
  ): Granted<Permit> | Refused {
    // Another object may yet refuse the request, which is then refunded whole.
    const refundable =
      descriptor.lane === undefined && !descriptor.isSubmission ? RESERVED_METERS : RATE_METERS;
    const terms = { lifetimeMs: descriptor.lifetimeMs, refundable };
    const decision = this.#parts.durableLimits.limitChecker.decide(limitCosts, terms, Date.now());
    for (const limit of decision.overflowed ?? []) this.#logOverflow(descriptor.tenant, limit);
    if (decision.kind === "refused") return decision;
    const { holding, openCharges, ...granted } = decision;
    if (!holding && openCharges.length === 0 && !needsPermit) return granted;

    const permit = new Permit({
      descriptor,
      slots: holding,
      streams: this.#parts.streams,
      unanswered: this.#unanswered,
      onUnsent: () => noteUnsent(descriptor.calls, this.#controls),
      settlement: new Settlement(openCharges, reservedBy(descriptor)),
      unreserve: this.#reservations.hold(
        limitCosts.filter(({ limit }) => !granted.shadowed.includes(limit.name)),
      ),
      denial: () => this.#denial(descriptor),
      readBudgets: () => this.#readBudgets(descriptor, limitCosts),
      onFeedback: ({ shed, ...slowdown }) => {
        if (shed && descriptor.lane !== undefined)
          this.#sheds.remember(descriptor.lane, shed, Date.now());
        if (slowdown.refillFactor >= 1) return;
        this.#slowdowns.note(descriptor.calls[0]?.model, slowdown, Date.now());
        this.#pace(descriptor, limitCosts);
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
  #pace({ calls }: Descriptor, limitCosts: readonly LimitCost[], callersFactor?: number): void {
    const nowMs = Date.now();
    const pace = this.#slowdowns.paceOf(calls[0]?.model, nowMs, callersFactor);
    if (pace)
      this.#parts.durableLimits.limitChecker.slow(
        limitCosts,
        pace.refillFactor,
        nowMs,
        pace.slowdownMs,
      );
  }
}
