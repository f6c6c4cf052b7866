import type { Call, Descriptor, NamedIds, Subject } from "../../core/limits/descriptor.ts";
import type { JsonRecord } from "../../lib/util/json.ts";
import { tenantIdOf } from "../../lib/util/names.ts";
import { CALLER_FACTS } from "../../policy/condition.ts";
import type { PlanCatalog } from "../../policy/plan-catalog.ts";
import { targetOf } from "../../policy/limit-target.ts";
import type { Plan, PlanLimit } from "../../policy/plans.ts";
import type { JobCount } from "../jobs/job.ts";
import { AUDIT_LENGTH_MAX, type AuditEntry, type Change } from "../storage/audit-log.ts";
import type {
  CountFacts,
  Fullest,
  KeyPatch,
  KeyRequest,
  LimitName,
  LimitState,
  Preview,
  TenantOverview,
} from "./admin-rpc.ts";
import { keyChange, settingsChanges } from "./changes.ts";
import { CountAdmin, type AskedLimit } from "./count-admin.ts";
import { jobCountsFor, ownLimitNameIn } from "./job-counts.ts";
import { descendantsOf } from "./key-lineage.ts";
import { KEYS_PER_TENANT_MAX, type KeyRecord } from "./key-table.ts";
import { preview, readLimitStates } from "./limit-states.ts";
import { checkPatchVersions, type Expected } from "./limit-versions.ts";
import type { StreamState } from "./open-streams.ts";
import { defineOwnLimit } from "./own-limits.ts";
import { applyPatch, rejected, type Rejected, type TenantPatch } from "./patch.ts";
import type { Receipt } from "./receipts.ts";
import type { Selector } from "./selector.ts";
import { customize, definedName, isLive, namedApart, type Settings } from "./settings.ts";
import type { TenantStores } from "./stores.ts";
import type { TargetFilter } from "./targeted-limits.ts";
import type { PossiblePlans } from "./top-ups.ts";

const NO_KEY: Partial<KeyRecord> = {};
const NO_SUCH_KEY = rejected("not_found", "There is no such key.");
const EXPIRY_EXTENDED = rejected(
  "bad_request",
  "expires_at: is later than the key's own; make a new key instead",
);
const BOUND_TO_TEAM = rejected(
  "forbidden",
  "team: a key that is in a team makes keys only in that team, and moves none; use a manager that is in no team",
);

const KEY_REUSED = rejected(
  "idempotency_mismatch",
  "The idempotency key was used for a different change.",
);

/** Who calls the management API, and the plans of the Worker that it came through. */
export interface AdminCaller {
  readonly plans: PlanCatalog;
  readonly subject: Subject;
  /** The caller's name in the audit log. */
  readonly actor: string;
}

/**
 * What the management API does to a tenant, on behalf of the caller that it was opened for. The
 * Worker has checked that caller's rights. Each call is one step, so edits cannot lose each other,
 * and every change is audited. The public methods are called by RPC, so their names must stay.
 */
export class TenantAdmin {
  readonly #stores: TenantStores;
  readonly #now: () => number;
  readonly #caller: AdminCaller;

  constructor(stores: TenantStores, now: () => number, caller: AdminCaller) {
    this.#stores = stores;
    this.#now = now;
    this.#caller = caller;
  }

  overview(): TenantOverview {
    const { settingsStore } = this.#stores;
    const { isSuspended = false, debugUntilMs = 0, topUps } = settingsStore.settings;
    const plan = this.#plan();
    return {
      plan: plan.name,
      assignedPlan: settingsStore.assignedPlan(this.#caller.plans),
      isSuspended,
      debugUntilMs: debugUntilMs > this.#now() ? debugUntilMs : undefined,
      limits: this.#read(plan.limits),
      dropped: settingsStore.settings.overrides
        .filter((it) => !it.definition && isLive(it, this.#now()))
        .map(({ name }) => name),
      targetedCount: settingsStore.targetedLimits.count,
      topUps,
    };
  }

  /** The caller that a selector names. A key brings its own plan, and its user and team where it has them. */
  subjectOf(selector: Selector): Subject | Rejected {
    const { keys, settingsStore } = this.#stores;
    const { plans, subject } = this.#caller;
    const { tenant } = subject;
    const key = selector.key === undefined ? NO_KEY : keys.get(selector.key);
    if (!key) return NO_SUCH_KEY;
    const { user = selector.user, team = selector.team } = key;
    const basePlan =
      key.plan === undefined ? subject.basePlan : plans.planNameFor(tenantIdOf(tenant), key.plan);
    const plan = settingsStore.planNameOf(plans, { basePlan });
    const named = { tenant, plan, basePlan, user, team, key: key.id };
    const other = CALLER_FACTS.find((fact) => (selector[fact] ?? named[fact]) !== named[fact]);
    return other ? rejected("bad_request", `${other}: is not the key's; remove it`) : named;
  }

  /** Reads the limits as they stand for any caller, and for its calls of one tool or model. */
  limitsOf(subject: Subject, call: Call): LimitState[] {
    const { limits } = this.#plan(subject);
    return readLimitStates(this.#stores.limitChecker, limits, subject, this.#now(), call);
  }

  fullestCounts(limits: readonly AskedLimit[], countsMax: number): (Fullest | undefined)[] {
    return this.#counts().fullest(limits, countsMax);
  }

  preview(descriptor: Descriptor): Preview {
    return preview(this.#stores.limitChecker, this.#plan(descriptor), descriptor, this.#now());
  }

  /** Returns the place of an id that is not the tenant's, if there is one. */
  findUnowned(namedIds: NamedIds): number | undefined {
    return this.#stores.providerIds.findUnowned(namedIds);
  }

  /** Finds the limits that now stand behind a job's count keys. */
  jobCounts(keys: readonly string[]): JobCount[] {
    return jobCountsFor(this.#limitsWith(keys.flatMap(ownLimitNameIn)), keys);
  }

  putOwnLimit(name: string, definition: JsonRecord): Rejected | undefined {
    return this.#defineLimit(name, definition);
  }

  deleteOwnLimit(name: string): Rejected | undefined {
    return this.#defineLimit(name, undefined);
  }

  /**
   * Sets or deletes an own limit if it has the expected version. Like `patchIfCurrent`, this is a
   * method of its own so that an object which knows no versions fails the call, and replaces nothing.
   */
  defineOwnLimitIfCurrent(
    name: string,
    definition: JsonRecord | undefined,
    expected: Expected,
  ): Rejected | undefined {
    return this.#defineLimit(name, definition, expected);
  }

  /** Lists the own limits that are each for one key, user or team, by name. */
  listTargetedLimits(limit: number, afterName?: string, filter?: TargetFilter): LimitState[] {
    const { settingsStore, keys } = this.#stores;
    const search = filter?.search?.toLowerCase();
    const keyIds = search
      ? keys
          .list(KEYS_PER_TENANT_MAX)
          .filter(({ name }) => name?.toLowerCase().includes(search))
          .map(({ id }) => id)
      : [];
    const limits = settingsStore.targetedLimits.list(limit, afterName, { ...filter, keyIds });
    return this.#readForTargets(limits);
  }

  readTargetedLimit(name: string): LimitState[] {
    const limit = this.#stores.settingsStore.targetedLimits.get(name);
    return this.#readForTargets(limit ? [limit] : []);
  }

  addKey(wanted: KeyRequest, hash: string): KeyRecord | Rejected {
    const { keys } = this.#stores;
    const { subject, actor: createdBy } = this.#caller;
    const maker = subject.key === undefined ? NO_KEY : keys.get(subject.key);
    if (!maker) return rejected("conflict", "The key that asks has just been revoked.");
    if (maker.team !== undefined && wanted.team !== maker.team) return BOUND_TO_TEAM;
    // A key that could outlive its maker would be a way to live for ever.
    const expiresAtMs =
      (wanted.expiresAtMs ?? Infinity) < (maker.expiresAtMs ?? Infinity)
        ? wanted.expiresAtMs
        : maker.expiresAtMs;
    const key = { ...wanted, expiresAtMs, createdAtMs: this.#now(), createdBy };
    if (!keys.add(key, hash, this.#now()))
      return rejected("conflict", `A tenant has at most ${KEYS_PER_TENANT_MAX} keys; revoke one.`);
    this.audit(keyChange("key.create", undefined, key));
    return key;
  }

  listKeys(limit: number, afterId: string | undefined): KeyRecord[] {
    return this.#stores.keys.list(limit, afterId);
  }

  expireKey(id: string, expiresAtMs: number): KeyRecord | Rejected {
    return this.patchKey(id, { expiresAtMs });
  }

  patchKey(id: string, patch: KeyPatch): KeyRecord | Rejected {
    const before = this.#stores.keys.get(id);
    if (!before) return NO_SUCH_KEY;
    const { expiresAtMs = before.expiresAtMs, team = before.team } = patch;
    const after = { ...before, expiresAtMs, team: team ?? undefined };
    const endMs = expiresAtMs ?? Infinity;
    if (endMs > (before.expiresAtMs ?? Infinity)) return EXPIRY_EXTENDED;
    const isMoved = after.team !== before.team;
    const { key: asking } = this.#caller.subject;
    if (isMoved && asking !== undefined && this.#stores.keys.teamOf(asking)) return BOUND_TO_TEAM;
    this.#stores.keys.update(after);
    if (endMs <= this.#now()) this.#stores.streams.close("revoked", ({ key }) => key === id);
    if (patch.expiresAtMs !== undefined) this.audit(keyChange("key.expire", before, after));
    if (isMoved) this.audit(keyChange("key.team", before, after));
    return after;
  }

  revokeKey(id: string): Rejected | undefined {
    const before = this.#stores.keys.get(id);
    if (!before) return NO_SUCH_KEY;
    const descendants = this.#descendantsOf(id);
    this.#removeKeys([id]);
    const after = descendants.length > 0 ? { live_descendants: descendants } : undefined;
    this.audit({ ...keyChange("key.revoke", before, undefined), after });
    return undefined;
  }

  revokeKeyWithDescendants(id: string): Rejected | undefined {
    const before = this.#stores.keys.get(id);
    const descendants = this.#descendantsOf(id);
    // The key itself may have been revoked before it was known to have leaked.
    if (!before && descendants.length === 0) return NO_SUCH_KEY;
    this.#removeKeys([id, ...descendants]);
    const after = { revoked_descendants: descendants };
    this.audit({ ...keyChange("key.revoke", before, undefined), target: id, after });
    return undefined;
  }

  listStreams(limit: number, afterSequence: number): Promise<StreamState[]> {
    return this.#stores.streams.list(limit, afterSequence, this.#now());
  }

  closeStream(id: string): Rejected | undefined {
    const [closed] = this.#stores.streams.close("closed", (stream) => stream.id === id);
    if (!closed) return rejected("not_found", "There is no such open stream.");
    const { route, user } = closed;
    this.audit({ action: "stream.close", target: id, before: { route, user } });
    return undefined;
  }

  listAudit(limit: number, beforeId: number | undefined): AuditEntry[] {
    return this.#stores.auditLog.list(limit, beforeId);
  }

  /** Adds a change to the audit log. The Worker calls it for one that another object has made. */
  audit(change: Change): void {
    this.#stores.auditLog.add(this.#caller.actor, change, this.#now());
  }

  patch(patch: TenantPatch): Rejected | undefined {
    return this.#patch(patch, undefined);
  }

  patchIfCurrent(patch: TenantPatch): Rejected | undefined {
    return this.#patch(patch, undefined);
  }

  /**
   * Makes a change unless it was made before under the same key. This is a method of its own so
   * that an object which keeps no receipts fails the call, and does not make the change twice.
   */
  patchOnce(patch: TenantPatch, receipt: Receipt): Rejected | "repeated" | undefined {
    return this.recall(receipt) ?? this.#patch(patch, receipt);
  }

  /** Says whether a receipt's key was used before, for the same change or for another. */
  recall({ key, fingerprint }: Receipt): Rejected | "repeated" | undefined {
    const known = this.#stores.receipts.fingerprintOf(key, this.#now());
    if (known === undefined) return undefined;
    return known === fingerprint ? "repeated" : KEY_REUSED;
  }

  resetLimit(name: string): Rejected | undefined {
    return this.resetCount(name, {});
  }

  resetCount(name: string, selector: Selector, isOwn?: boolean): Rejected | undefined {
    return this.#counts().resetSelected(name, selector, isOwn);
  }

  resetPartition(limit: LimitName, partition: string, whose: CountFacts): Rejected | undefined {
    return this.#counts().resetPartition(limit, partition, whose);
  }

  erase(): Promise<void> {
    return this.#stores.erase();
  }

  #descendantsOf(id: string): string[] {
    const { keys, auditLog } = this.#stores;
    const audit = auditLog.list(AUDIT_LENGTH_MAX);
    return descendantsOf(id, keys.list(KEYS_PER_TENANT_MAX), audit)
      .filter(({ expiresAtMs = Infinity }) => expiresAtMs > this.#now())
      .map((key) => key.id);
  }

  #removeKeys(ids: readonly string[]): void {
    const removed = new Set<string | undefined>(ids);
    this.#stores.keys.remove(ids);
    this.#stores.streams.close("revoked", ({ key }) => removed.has(key));
  }

  #defineLimit(
    name: string,
    definition: JsonRecord | undefined,
    expected?: Expected,
  ): Rejected | undefined {
    const changes = defineOwnLimit(this.#stores, name, definition, expected);
    if ("kind" in changes) return changes;
    this.#stores.streams.noteLimits();
    for (const change of changes) this.audit(change);
    return undefined;
  }

  /** The caller's limits, and the own limit of each of `names` that is for another caller. */
  #limitsWith(names: readonly string[], subject?: Subject): PlanLimit[] {
    const { limits } = this.#plan(subject);
    const others = names
      .filter((name) => !limits.some((it) => it.source === "own" && definedName(it) === name))
      .flatMap((name) => this.#stores.settingsStore.targetedLimits.get(name) ?? []);
    return [...limits, ...others.map((own) => namedApart(own, limits))];
  }

  #counts(): CountAdmin {
    return new CountAdmin(this.#stores, this.#now, {
      ...this.#caller,
      subjectOf: (selector) => this.subjectOf(selector),
      limitsWith: (names, subject) => this.#limitsWith(names, subject),
      audit: (change) => this.audit(change),
    });
  }

  #patch(patch: TenantPatch, receipt: Receipt | undefined): Rejected | undefined {
    const { settingsStore, receipts, streams } = this.#stores;
    const nowMs = this.#now();
    // Left in, an override that has expired would be audited as one that this caller cleared.
    const overrides = settingsStore.settings.overrides.filter((it) => isLive(it, nowMs));
    const before = { ...settingsStore.settings, overrides };
    const after =
      checkPatchVersions(patch, overrides, this.#plan().limits) ??
      applyPatch(before, patch, (it) => this.#plansUnder(it), nowMs);
    if ("kind" in after) return after;
    this.#save(before, after, receipt?.key);
    if (receipt) receipts.add(receipt, nowMs);
    if (after.isSuspended) streams.close("suspended");
    return undefined;
  }

  #plansUnder(settings: Settings): PossiblePlans {
    const { plans, subject } = this.#caller;
    const planNamed = (name: string): Plan => customize(plans.plan(name), settings, this.#now());
    const named =
      plans.planNames.find((name) => name === settings.assignedPlan) ??
      plans.listedPlan(tenantIdOf(subject.tenant));
    return {
      likeliest: planNamed(named ?? subject.basePlan),
      others: named === undefined ? plans.planNames.map(planNamed) : [],
      hasUsed: (balance) =>
        settings.seenPlan !== undefined ||
        this.#read([balance]).some(({ remaining, limit }) => remaining < limit),
    };
  }

  #save(before: Settings, after: Settings, idempotencyKey?: string): void {
    const changes = settingsChanges(before, after);
    this.#stores.settingsStore.save(after);
    this.#stores.streams.noteLimits();
    // Storage without an audit entry is swept away, and the key's receipt would go with it.
    if (changes.length === 0 && idempotencyKey) changes.push({ action: "tenant.unchanged" });
    for (const change of changes) this.audit({ ...change, idempotencyKey });
  }

  #read(limits: Plan["limits"]): LimitState[] {
    return readLimitStates(this.#stores.limitChecker, limits, this.#caller.subject, this.#now());
  }

  /** Reads each limit as it stands for the key, user or team that it is for. */
  #readForTargets(limits: Plan["limits"]): LimitState[] {
    const { tenant, plan, basePlan } = this.#caller.subject;
    return limits.flatMap((limit) => {
      const target = targetOf(limit.when);
      const subject = { tenant, plan, basePlan, ...(target && { [target.fact]: target.name }) };
      return readLimitStates(this.#stores.limitChecker, [limit], subject, this.#now());
    });
  }

  #plan(subject: Subject = this.#caller.subject): Plan {
    return this.#stores.settingsStore.planOf(this.#caller.plans, subject, this.#now());
  }
}
