import { RpcTarget } from "cloudflare:workers";
import { shown } from "../src/core/cost/money.ts";
import type { Descriptor, Subject } from "../src/core/limits/descriptor.ts";
import { limitKey } from "../src/core/limits/limit.ts";
import type { JsonRecord } from "../src/lib/util/json.ts";
import type { PlanCatalog } from "../src/policy/plan-catalog.ts";
import type { Plan } from "../src/policy/plans.ts";
import type { JobCount } from "../src/state/jobs/job.ts";
import { AUDIT_ENTRIES_MAX, type AuditEntry, type Change } from "../src/state/storage/audit-log.ts";
import type { NewKey, Overview, Preview, TenantAdminRpc } from "../src/state/tenant/admin-rpc.ts";
import { keyChange, settingsChanges } from "../src/state/tenant/changes.ts";
import { jobCountsFor } from "../src/state/tenant/job-counts.ts";
import { descendantsOf } from "../src/state/tenant/key-lineage.ts";
import { KEYS_PER_TENANT_MAX, type KeyRecord } from "../src/state/tenant/key-table.ts";
import { preview, readLimitStates } from "../src/state/tenant/limit-states.ts";
import type { StreamState } from "../src/state/tenant/open-streams.ts";
import {
  applyPatch,
  rejected,
  type Rejected,
  type TenantPatch,
} from "../src/state/tenant/patch.ts";
import {
  compileCustom,
  CUSTOM_LIMITS_MAX,
  customize,
  withItem,
  type CustomLimit,
  type Settings,
} from "../src/state/tenant/settings.ts";
import type { TenantState } from "./tenant-state.ts";

const NO_SUCH_KEY = rejected("not_found", "There is no such key.");

/** A tenant's object, as one caller of the gateway's own routes may use it. Every change is audited. */
export class TenantAdmin extends RpcTarget implements TenantAdminRpc {
  readonly #parts: TenantState;
  readonly #plans: PlanCatalog;
  readonly #subject: Subject;
  readonly #actor: string;

  constructor(parts: TenantState, plans: PlanCatalog, subject: Subject, actor: string) {
    super();
    this.#parts = parts;
    this.#plans = plans;
    this.#subject = subject;
    this.#actor = actor;
  }

  overview(): Overview {
    const { settingsStore, durableLimits } = this.#parts;
    const { isSuspended = false, debugUntilMs = 0 } = settingsStore.settings;
    const plan = this.#plan();
    return {
      plan: plan.name,
      assignedPlan: settingsStore.assignedPlan(this.#plans),
      isSuspended,
      debugUntilMs: debugUntilMs > Date.now() ? debugUntilMs : undefined,
      limits: readLimitStates(durableLimits.limitChecker, plan, this.#subject, Date.now()),
    };
  }

  preview(descriptor: Descriptor): Preview {
    return preview(this.#parts.durableLimits.limitChecker, this.#plan(), descriptor, Date.now());
  }

  jobCounts(keys: readonly string[]): JobCount[] {
    return jobCountsFor(this.#plan().limits, keys);
  }

  putOwnLimit(name: string, definition: JsonRecord): Rejected | undefined {
    return this.#setOwnLimit(name, { name, definition });
  }

  deleteOwnLimit(name: string): Rejected | undefined {
    const exists = this.#parts.settingsStore.settings.ownLimits.some((it) => it.name === name);
    return exists
      ? this.#setOwnLimit(name, undefined)
      : rejected("not_found", "The tenant has no own limit of that name.");
  }

  addKey(wanted: NewKey, hash: string): KeyRecord | Rejected {
    const { keys } = this.#parts;
    const maker =
      this.#subject.key === undefined ? { expiresAtMs: undefined } : keys.get(this.#subject.key);
    if (!maker) return rejected("conflict", "The key that asks has just been revoked.");
    // A key that could outlive its maker would be a way to live for ever.
    const makersExpiryMs = maker.expiresAtMs;
    const expiresAtMs =
      makersExpiryMs === undefined
        ? wanted.expiresAtMs
        : Math.min(makersExpiryMs, wanted.expiresAtMs ?? Infinity);
    const key = { ...wanted, expiresAtMs, createdAtMs: Date.now(), createdBy: this.#actor };
    if (!keys.add(key, hash, Date.now()))
      return rejected("conflict", `A tenant has at most ${KEYS_PER_TENANT_MAX} keys; revoke one.`);
    this.audit(keyChange("key.create", undefined, key));
    return key;
  }

  listKeys(limit: number, afterId: string | undefined): KeyRecord[] {
    return this.#parts.keys.list(limit, afterId);
  }

  expireKey(id: string, expiresAtMs: number): KeyRecord | Rejected {
    const before = this.#parts.keys.get(id);
    if (!before) return NO_SUCH_KEY;
    if (expiresAtMs > (before.expiresAtMs ?? Infinity)) {
      return rejected(
        "bad_request",
        "expires_at: is later than the key's own; make a new key instead",
      );
    }
    const after = { ...before, expiresAtMs };
    this.#parts.keys.update(after);
    if (expiresAtMs <= Date.now()) this.#parts.streams.close("revoked", ({ key }) => key === id);
    this.audit(keyChange("key.expire", before, after));
    return after;
  }

  revokeKey(id: string): Rejected | undefined {
    const before = this.#parts.keys.get(id);
    if (!before) return NO_SUCH_KEY;
    const descendants = this.#descendantsOf(id);
    this.#removeKeys([id]);
    const after = descendants.length > 0 ? { live_descendants: descendants } : undefined;
    this.audit({ ...keyChange("key.revoke", before, undefined), after });
    return undefined;
  }

  revokeKeyWithDescendants(id: string): Rejected | undefined {
    const before = this.#parts.keys.get(id);
    const descendants = this.#descendantsOf(id);
    // The key itself may have been revoked before it was known to have leaked.
    if (!before && descendants.length === 0) return NO_SUCH_KEY;
    this.#removeKeys([id, ...descendants]);
    const after = { revoked_descendants: descendants };
    this.audit({ ...keyChange("key.revoke", before, undefined), target: id, after });
    return undefined;
  }

  listStreams(limit: number, afterSequence: number): StreamState[] {
    return this.#parts.streams.list(limit, afterSequence, Date.now());
  }

  closeStream(id: string): Rejected | undefined {
    const [closed] = this.#parts.streams.close("closed", (stream) => stream.id === id);
    if (!closed) return rejected("not_found", "There is no such open stream.");
    this.audit({
      action: "stream.close",
      target: id,
      before: { route: closed.route, user: closed.user },
    });
    return undefined;
  }

  listAudit(limit: number, beforeId: number | undefined): AuditEntry[] {
    return this.#parts.auditLog.list(limit, beforeId);
  }

  audit(change: Change): void {
    this.#parts.auditLog.add(this.#actor, change, Date.now());
  }

  patch(patch: TenantPatch): Rejected | undefined {
    const { settingsStore, streams } = this.#parts;
    const nowMs = Date.now();
    const planUnder = (settings: Settings): Plan =>
      customize(this.#plans.plan(settings.assignedPlan ?? this.#subject.basePlan), settings, nowMs);
    const after = applyPatch(settingsStore.settings, patch, planUnder, nowMs);
    if ("kind" in after) return after;
    this.#save(after);
    if (after.isSuspended) streams.close("suspended");
    return undefined;
  }

  resetLimit(name: string): Rejected | undefined {
    const named = this.#plan().limits.filter((limit) => limit.name === name && "rate" in limit);
    // The tenant's own limit of the same name is its own business.
    const limit = named.find(({ source }) => source !== "own") ?? named[0];
    if (!limit) return rejected("not_found", "The tenant has no rate or balance of that name.");
    const remaining = (): { remaining: number } => {
      const [state] = readLimitStates(
        this.#parts.durableLimits.limitChecker,
        { ...this.#plan(), limits: [limit] },
        this.#subject,
        Date.now(),
      );
      return { remaining: shown(state?.remaining ?? 0, limit.meter) };
    };
    const before = remaining();
    this.#parts.durableLimits.forget(limitKey(limit));
    this.audit({ action: "limit.reset", target: name, before, after: remaining() });
    return undefined;
  }

  erase(): Promise<void> {
    return this.#parts.erase();
  }

  #descendantsOf(id: string): string[] {
    const { keys, auditLog } = this.#parts;
    const audit = auditLog.list(2 * AUDIT_ENTRIES_MAX);
    return descendantsOf(id, keys.list(KEYS_PER_TENANT_MAX), audit)
      .filter(({ expiresAtMs = Infinity }) => expiresAtMs > Date.now())
      .map((key) => key.id);
  }

  #removeKeys(ids: readonly string[]): void {
    const removed = new Set<string | undefined>(ids);
    this.#parts.keys.remove(ids);
    this.#parts.streams.close("revoked", ({ key }) => removed.has(key));
  }

  #setOwnLimit(name: string, limit: CustomLimit | undefined): Rejected | undefined {
    const { settings } = this.#parts.settingsStore;
    const ownLimits = withItem(settings.ownLimits, name, limit);
    if (ownLimits.length > CUSTOM_LIMITS_MAX) {
      return rejected(
        "conflict",
        `A tenant has at most ${CUSTOM_LIMITS_MAX} own limits; delete one.`,
      );
    }
    // Accounts that no limit leads to any more would let a tenant fill its storage.
    const [old] = settings.ownLimits
      .filter((it) => it.name === name)
      .flatMap((it) => compileCustom(it, "own"));
    const [next] = limit ? compileCustom(limit, "own") : [];
    if (old && (old.meter !== next?.meter || old.per.join() !== next.per.join()))
      this.#parts.durableLimits.forget(limitKey(old));
    this.#save({ ...settings, ownLimits });
    return undefined;
  }

  #save(after: Settings): void {
    const before = this.#parts.settingsStore.settings;
    this.#parts.settingsStore.save(after);
    for (const change of settingsChanges(before, after)) this.audit(change);
  }

  #plan(): Plan {
    return this.#parts.settingsStore.planOf(this.#plans, this.#subject, Date.now());
  }
}
