import { shown } from "../../core/cost/money.ts";
import { ControlAllowance } from "../../core/limits/control-allowance.ts";
import {
  areAllExempt,
  noteAdmitted,
  noteUnsent,
  withExemptions,
} from "../../core/limits/control.ts";
import { mayBeRefunded, type Descriptor, type Subject } from "../../core/limits/descriptor.ts";
import type { KeepTerms } from "../../core/limits/hold.ts";
import { LEASE_MARGIN_MS, LEASE_TERM_MS, type LeaseEnd } from "../../core/limits/lease.ts";
import type { Refused } from "../../core/limits/limit-checker.ts";
import {
  isCountCost,
  isRateCost,
  RATE_METERS,
  type LimitCost,
  type Violation,
} from "../../core/limits/limit.ts";
import { Settlement } from "../../core/limits/settlement.ts";
import { ShedCache } from "../../core/scheduler/shed-cache.ts";
import { Slowdowns } from "../../core/scheduler/slowdowns.ts";
import { setBounded } from "../../lib/util/bounded-map.ts";
import { log } from "../../lib/util/log.ts";
import { EVERYONE, isAnonymous } from "../../lib/util/names.ts";
import { CUSTOM_RULES_CHARS_MAX, customRulesOf, isLeasable } from "../../policy/lease-scope.ts";
import { limitCostsOf, reservedBy } from "../../policy/limit-costs.ts";
import type { PlanCatalog } from "../../policy/plan-catalog.ts";
import type { Platform } from "../storage/platform.ts";
import { readBudgetUses, type BudgetUse } from "./budget-use.ts";
import { splitSubmission } from "./job-counts.ts";
import { NOT_LEASED } from "./leases.ts";
import { ManagementApiLimit } from "./management-api-limit.ts";
import { chargeOf, fitCosts, withShares } from "./metered-call.ts";
import type { Blocked } from "./parked-calls.ts";
import { TenantPermit, type PermitIssuer, type Permitted } from "./permit.ts";
import {
  KEY_INVALID,
  SUSPENDED,
  type Acquired,
  type DecisionMetadata,
  type Denied,
  type Granted,
  type HoldSettlement,
  type Leased,
  type Parkable,
  type Purpose,
  type ScopedAsk,
  type UpstreamFeedback,
} from "./rpc.ts";
import { SocketMessages, type MessageHost } from "./socket-messages.ts";
import type { TenantStores } from "./stores.ts";
import { RequestSlots } from "./request-slots.ts";

type Grant = Granted<TenantPermit>;
type Answer = Acquired<TenantPermit> & DecisionMetadata;

const MANAGERS_RESERVE_PER_SECOND = 10;
const OVERFLOW_LOG_MS = 60_000;
const OVERFLOWS_LOGGED_MAX = 256;
const STILL_WELCOME: Grant = { kind: "admitted", readings: [], delayMs: 0, shadowed: [] };
const RESERVED_METERS = ["tokens", "spend"] as const;

function logDecision(descriptor: Descriptor, answer: Answer): void {
  const { requestId, tenant, route, plan } = descriptor;
  const { loggedUser: user = descriptor.user, loggedTeam: team = descriptor.team } = descriptor;
  const { kind: decision } = answer;
  const statuses = "readings" in answer ? answer.readings : [];
  const limits = statuses.map((it) => ({
    name: it.name,
    remaining: shown(it.remaining, it.meter),
  }));
  log("decision", { request_id: requestId, tenant, user, team, route, plan, decision, limits });
}

/** The answer to a call that was parked. */
function toBeConfirmed(answer: Answer): Answer {
  if (answer.kind !== "admitted" || !answer.permit) return answer;
  void answer.permit.lapseUnlessConfirmed();
  return { ...answer, mustConfirm: true };
}

/** One tenant's admission rules. No decision has an `await` in it, so none can interleave. */
export class TenantLimiter implements PermitIssuer, MessageHost {
  readonly stores: TenantStores;
  readonly platform: Platform;
  readonly requestSlots = new RequestSlots();
  readonly waitingSockets = new Set<SocketMessages>();
  readonly #apiLimit = new ManagementApiLimit();
  readonly #managersReserve = new ManagementApiLimit(MANAGERS_RESERVE_PER_SECOND);
  readonly #sheds = new ShedCache();
  readonly #slowdowns = new Slowdowns();
  readonly #controls = new ControlAllowance();
  readonly #overflowLoggedAtMs = new Map<string, number>();

  constructor(stores: TenantStores, platform: Platform) {
    this.stores = stores;
    this.platform = platform;
  }

  /**
   * Decides on a request that has calls, and charges all of its limits or none. One that a limit
   * would refuse while leases hold some of it waits for them, and is then decided anew.
   */
  acquire(plans: PlanCatalog, descriptor: Descriptor, mayPark: boolean = true): Parkable<Answer> {
    const { leases, settingsStore } = this.stores;
    leases.expire(this.platform.now());
    const decided = leases.parked.run<Answer>((mayWait) => {
      const nowMs = this.platform.now();
      const answer =
        this.denialOf(descriptor) ??
        this.#admitIfOwned(plans, descriptor, mayPark && mayWait, nowMs);
      const debugForMs = (settingsStore.settings.debugUntilMs ?? 0) - nowMs;
      if (debugForMs <= 0 || answer.kind === "blocked") return answer;
      logDecision(descriptor, answer);
      return { ...answer, debugForMs };
    });
    return decided instanceof Promise ? decided.then(toBeConfirmed) : decided;
  }

  /** Opens or renews a lease. Whatever keeps a request from being admitted, `acquire` tells its caller. */
  lease(plans: PlanCatalog, descriptor: Descriptor, ask: ScopedAsk): Leased {
    const { leases, settingsStore } = this.stores;
    const nowMs = this.platform.now();
    leases.expire(nowMs);
    const plan = settingsStore.planOf(plans, descriptor, nowMs);
    const customRules = customRulesOf(plan, settingsStore.targetedLimits.leaseRules);
    const isWelcome =
      isLeasable(descriptor) &&
      customRules.length <= CUSTOM_RULES_CHARS_MAX &&
      plan.name === descriptor.plan &&
      !this.denialOf(descriptor) &&
      this.#newTeamOf(descriptor) === undefined &&
      (settingsStore.settings.debugUntilMs ?? 0) <= nowMs;
    if (!isWelcome) return leases.renew(ask, undefined);
    if (customRules !== ask.customRules) {
      leases.renew(ask, undefined);
      return { ...NOT_LEASED, retryInMs: 0, customRules };
    }

    const limitCosts = limitCostsOf(plan, descriptor);
    this.#pace(descriptor, limitCosts, nowMs);
    const answer = leases.renew(ask, limitCosts, this.leaseTermMs(descriptor, nowMs));
    if (!isAnonymous(descriptor.tenant))
      settingsStore.noteSeenPlan(plans, descriptor.basePlan, nowMs);
    const budgets = this.readBudgets(descriptor, limitCosts);
    return budgets ? { ...answer, budgets } : answer;
  }

  /** Takes a lease back, and reads the budgets that it was charged to. */
  endLease(end: LeaseEnd): BudgetUse[] | undefined {
    const { leases, limitChecker } = this.stores;
    return readBudgetUses(limitChecker, leases.end(end) ?? [], [], this.platform.now());
  }

  /** Refunds a leased request that was never sent, after its lease has reported it. */
  refundUse(plans: PlanCatalog, descriptor: Descriptor, ageMs: number): void {
    const { limitChecker, settingsStore } = this.stores;
    const nowMs = this.platform.now();
    const costs: LimitCost[] = limitCostsOf(
      settingsStore.planOf(plans, descriptor, nowMs),
      descriptor,
    );
    for (const cost of costs.filter(isRateCost))
      limitChecker.giveBack(cost, cost.amount, nowMs - ageMs, nowMs);
  }

  /** Gives a permit to a request that is running on a lease's pool. */
  adopt(plans: PlanCatalog, descriptor: Descriptor, leaseId: string): Grant | Refused {
    const { leases, limitChecker, settingsStore } = this.stores;
    const nowMs = this.platform.now();
    leases.expire(nowMs);
    const plan = settingsStore.planOf(plans, descriptor, nowMs);
    const all: LimitCost[] = limitCostsOf(plan, descriptor);
    const limitCosts = all.filter(isCountCost);
    if (!leases.takeFromPool(leaseId, descriptor.requestId, nowMs))
      return this.#decide(plans, descriptor, limitCosts, true, nowMs);
    const slots = limitChecker.takeSlots(limitCosts, nowMs + descriptor.lifetimeMs);
    const permit = new TenantPermit({ descriptor, limitCosts, slots, settlement: undefined }, this);
    const readings = limitChecker.read(limitCosts, nowMs);
    return { ...STILL_WELCOME, readings, permit: this.platform.expose(permit) };
  }

  /** Checks the caller of a request that has no calls. Charges nothing. */
  confirm(subject: Subject): Grant | Denied {
    return this.denialOf(subject) ?? STILL_WELCOME;
  }

  /** Takes slots only, for a stream that its request did not announce, or that outlived a restart. */
  acquireStream(plans: PlanCatalog, descriptor: Descriptor): Grant | Refused | Denied {
    const nowMs = this.platform.now();
    const plan = this.stores.settingsStore.planOf(plans, descriptor, nowMs);
    const limitCosts = limitCostsOf(plan, { ...descriptor, isStream: true });
    if (descriptor.isResumed)
      return this.denialOf(descriptor) ?? this.#resume(plans, descriptor, limitCosts, nowMs);
    const streamCosts = limitCosts.filter(({ limit }) => limit.meter === "streams");
    return (
      this.denialOf(descriptor) ??
      this.#decide(plans, { ...descriptor, hold: undefined }, streamCosts, true, nowMs)
    );
  }

  /** Counts one call to the management API. Returns its refusal, or nothing if it may go on. */
  takeApiCall(subject: Subject, purpose: Purpose): Refused | Denied | undefined {
    const nowMs = this.platform.now();
    const denial = this.denialOf(subject);
    // A suspended tenant may still look, and so learn why it is refused.
    if (denial && !(denial === SUSPENDED && purpose === "read")) return denial;
    const refused = this.#apiLimit.take(nowMs);
    // A caller who uses up the limit must not keep a manager from revoking its key.
    return refused && (purpose !== "manage" || this.#managersReserve.take(nowMs)) && refused;
  }

  denialOf({ key, keyHash }: Subject): Denied | undefined {
    const { keys, settingsStore } = this.stores;
    // A job keeps its key's id, for `per`, but not its hash: it was accepted while the key was valid.
    const hasKey = key !== undefined && keyHash !== undefined;
    if (hasKey && !keys.confirms(key, keyHash, this.platform.now())) return KEY_INVALID;
    return settingsStore.settings.isSuspended ? SUSPENDED : undefined;
  }

  settleHold(settlement: HoldSettlement): void {
    const { holds, providerIds } = this.stores;
    // Without its hold, the call was settled before, or its tenant has been deleted.
    const wasHeld = holds.settle(settlement, this.platform.now());
    if (wasHeld && settlement.madeIds) providerIds.record(settlement.madeIds);
  }

  renewKept(terms: KeepTerms): boolean | Denied {
    const { holds, settingsStore } = this.stores;
    holds.expire(this.platform.now());
    if (settingsStore.settings.isSuspended) return SUSPENDED;
    return holds.renewKept(terms, this.platform.now());
  }

  settleKept(settlement: HoldSettlement): Pick<DecisionMetadata, "budgets"> | undefined {
    const { holds, limitChecker } = this.stores;
    const nowMs = this.platform.now();
    const held = holds.settle(settlement, nowMs);
    return held && { budgets: readBudgetUses(limitChecker, held, [], nowMs) };
  }

  noteFeedback(
    { descriptor, limitCosts }: Permitted,
    { shed, ...slowdown }: UpstreamFeedback,
  ): void {
    const nowMs = this.platform.now();
    if (shed && descriptor.lane !== undefined) this.#sheds.set(descriptor.lane, shed, nowMs);
    if (slowdown.refillFactor >= 1) return;
    this.#slowdowns.note(descriptor.calls[0]?.model, slowdown, nowMs);
    this.#pace(descriptor, limitCosts, nowMs);
  }

  noteUnsent({ calls }: Descriptor): void {
    noteUnsent(calls, this.#controls);
  }

  readBudgets(
    { tenant }: Descriptor,
    limitCosts: readonly LimitCost[],
    violations: readonly Violation[] = [],
  ): BudgetUse[] | undefined {
    if (isAnonymous(tenant) && tenant !== EVERYONE) return undefined;
    const { limitChecker } = this.stores;
    return readBudgetUses(limitChecker, limitCosts, violations, this.platform.now());
  }

  /** A lease's term, which ends before its key or any override does. */
  leaseTermMs({ key }: Subject, nowMs: number): number {
    const { keys, settingsStore } = this.stores;
    const expiring = [
      ...settingsStore.settings.overrides,
      key === undefined ? undefined : keys.get(key),
    ];
    const leftMs = expiring.map((it) => (it?.expiresAtMs ?? Infinity) - nowMs);
    return Math.min(LEASE_TERM_MS, Math.min(...leftMs.filter((ms) => ms > 0)) - LEASE_MARGIN_MS);
  }

  /** The team that a request's key has moved to, if its Worker has yet to learn of that. */
  #newTeamOf({ key, keyTeam }: Descriptor): string | undefined {
    if (key === undefined || keyTeam === undefined) return undefined;
    const team = this.stores.keys.teamOf(key);
    return team === keyTeam ? undefined : team;
  }

  #admitIfOwned(
    plans: PlanCatalog,
    descriptor: Descriptor,
    mayWait: boolean,
    nowMs: number,
  ): Answer | Blocked {
    const { namedIds } = descriptor;
    const place = namedIds && this.stores.providerIds.findUnowned(namedIds);
    if (place !== undefined) return { kind: "unowned", place };
    const answer = this.#admit(plans, descriptor, mayWait, nowMs);
    return namedIds && answer.kind === "admitted" ? { ...answer, ownsIds: true } : answer;
  }

  #admit(plans: PlanCatalog, asked: Descriptor, mayWait: boolean, nowMs: number): Answer | Blocked {
    const { settingsStore, leases } = this.stores;
    const keyTeam = this.#newTeamOf(asked);
    if (keyTeam !== undefined || settingsStore.planNameOf(plans, asked) !== asked.plan)
      return { kind: "reassigned", assignedPlan: settingsStore.assignedPlan(plans), keyTeam };
    const calls = withExemptions(asked.calls, this.#controls, nowMs);
    const descriptor = calls === asked.calls ? asked : { ...asked, calls };
    const { lane: queueKey, supersedes } = descriptor;
    const isExempt = areAllExempt(calls);
    if (queueKey !== undefined && !isExempt) {
      const shed = this.#sheds.get(queueKey, nowMs, supersedes, calls[0]?.model);
      if (shed) return shed;
    }

    this.#freeReplaced(descriptor);
    const plan = settingsStore.planOf(plans, descriptor, nowMs);
    const { limitCosts, outputCap } = fitCosts(
      this.stores.limitChecker,
      descriptor,
      limitCostsOf(plan, descriptor),
      nowMs,
    );
    const submission = descriptor.isSubmission ? splitSubmission(limitCosts) : undefined;
    this.#pace(descriptor, limitCosts, nowMs, descriptor.refillFactor);
    const dueNow = submission?.now ?? limitCosts;
    const decision = this.#decide(plans, descriptor, dueNow, queueKey !== undefined, nowMs);
    if (decision.kind === "refused") {
      const keys = mayWait ? leases.awaitedBy(decision, dueNow, nowMs) : [];
      if (keys.length > 0) return { kind: "blocked", keys };
      const refused = leases.noteRefusal(decision, dueNow, nowMs);
      const budgets = this.readBudgets(descriptor, limitCosts, refused.violations);
      return { ...refused, varies: plan.varies, budgets };
    }
    if (!isAnonymous(asked.tenant)) settingsStore.noteSeenPlan(plans, asked.basePlan, nowMs);
    noteAdmitted(calls, this.#controls);
    // Tokens and spend are only held so far, and are read when the request settles.
    const final = limitCosts.filter(
      ({ limit }) => limit.meter === "requests" || decision.shadowed.includes(limit.name),
    );
    const budgets = this.readBudgets(descriptor, final);
    return submission || budgets || isExempt || outputCap !== undefined
      ? { ...decision, isExempt, outputCap, jobCounts: submission?.jobCounts, budgets }
      : decision;
  }

  #freeReplaced({ replaces, requestId }: Descriptor): void {
    if (!replaces) return;
    this.requestSlots.release(requestId);
    if (replaces.holdId !== undefined) this.settleHold({ id: replaces.holdId });
  }

  #decide(
    plans: PlanCatalog,
    descriptor: Descriptor,
    limitCosts: LimitCost[],
    needsPermit: boolean,
    nowMs: number,
  ): Grant | Refused {
    const { tenant, lifetimeMs, hold } = descriptor;
    const refundable = mayBeRefunded(descriptor) ? RATE_METERS : RESERVED_METERS;
    // A request that must wait may lose its key or its client before it is sent.
    const refundableIfDelayed = RATE_METERS;
    const options = { lifetimeMs, refundable, refundableIfDelayed, holds: hold !== undefined };
    const decision = this.stores.limitChecker.decide(limitCosts, options, nowMs);
    for (const limit of decision.overflowed ?? []) this.#logOverflow(tenant, limit, nowMs);
    if (decision.kind === "refused") return decision;
    const { holding: slots, openCharges, held, ...granted } = decision;
    if (hold)
      this.stores.holds.open(withShares(descriptor, held), chargeOf(descriptor, hold), nowMs);
    else if (!slots && openCharges.length === 0 && !needsPermit) return granted;

    const settlement =
      openCharges.length > 0 ? new Settlement(openCharges, reservedBy(descriptor)) : undefined;
    const permitted = { descriptor, limitCosts, slots, settlement };
    return { ...granted, holdId: hold?.id, ...this.#issue(plans, permitted) };
  }

  #issue(plans: PlanCatalog, permitted: Permitted): Pick<Grant, "permit" | "limitsMessages"> {
    const { descriptor } = permitted;
    if (!descriptor.isSocket)
      return { permit: this.platform.expose(new TenantPermit(permitted, this)) };
    const messages = new SocketMessages(plans, descriptor, this);
    const permit = this.platform.expose(new TenantPermit({ ...permitted, messages }, this));
    return { permit, limitsMessages: messages.isLimited };
  }

  /** Counts a stream that was admitted before a restart. It is running, so it is never refused. */
  #resume(
    plans: PlanCatalog,
    descriptor: Descriptor,
    limitCosts: LimitCost[],
    nowMs: number,
  ): Grant {
    const slots = this.stores.limitChecker.takeSlots(
      limitCosts.filter(isCountCost),
      nowMs + descriptor.lifetimeMs,
    );
    const permitted = { descriptor, limitCosts: [], slots, settlement: undefined };
    return { ...STILL_WELCOME, ...this.#issue(plans, permitted) };
  }

  /** Logs that a limit had no room for a partition, as sampling may drop the request's own line. */
  #logOverflow(tenant: string, limit: string, nowMs: number): void {
    if (nowMs - (this.#overflowLoggedAtMs.get(limit) ?? -Infinity) < OVERFLOW_LOG_MS) return;
    setBounded(this.#overflowLoggedAtMs, limit, nowMs, OVERFLOWS_LOGGED_MAX);
    log("partition_overflow", { tenant, limit });
  }

  /** Sets the buckets that a call meets to the refill that its own model's quota allows. */
  #pace({ calls }: Descriptor, costs: readonly LimitCost[], nowMs: number, factor?: number): void {
    const pace = this.#slowdowns.paceOf(calls[0]?.model, nowMs, factor);
    if (pace) this.stores.limitChecker.slow(costs, pace.refillFactor, nowMs, pace.slowdownMs);
  }
}
