import { shown } from "../../core/cost/money.ts";
import { toTime } from "../../lib/util/time.ts";
import type { AuditAction, Change } from "../storage/audit-log.ts";
import type { KeyRecord } from "./key-table.ts";
import type { CustomLimit, Settings } from "./settings.ts";

function showLimit({ definition, expiresAtMs }: CustomLimit): unknown {
  return definition && { ...definition, expires_at: toTime(expiresAtMs) };
}

function itemChanges<Item extends { name: string }>(
  kind: "override" | "top_up",
  before: readonly Item[],
  after: readonly Item[],
  show: (item: Item) => unknown,
): Change[] {
  const names = new Set([...before, ...after].map(({ name }) => name));
  return [...names].map((target) => {
    const [old, next] = [before, after].map((items) => items.find(({ name }) => name === target));
    return {
      action: `${kind}.${next ? "set" : "delete"}`,
      target,
      before: old && show(old),
      after: next && show(next),
    };
  });
}

/** What differs between two settings, as the audit log tells it. */
export function settingsChanges(before: Settings, after: Settings): Change[] {
  const showTopUp = ({ meter, amount }: Settings["topUps"][number]): number => shown(amount, meter);
  const fieldChange = (action: AuditAction, show: (settings: Settings) => unknown): Change => ({
    action,
    before: show(before),
    after: show(after),
  });
  // Top-ups with different meters can share a name, so only those that were replaced are compared.
  const topUpsOnlyIn = (one: Settings, other: Settings): Settings["topUps"] =>
    one.topUps.filter((it) => !other.topUps.includes(it));
  const changes = [
    fieldChange("tenant.plan", (it) => it.assignedPlan),
    fieldChange("tenant.suspended", (it) => it.isSuspended ?? false),
    fieldChange("tenant.debug", (it) => toTime(it.debugUntilMs)),
    ...itemChanges("override", before.overrides, after.overrides, showLimit),
    ...itemChanges("top_up", topUpsOnlyIn(before, after), topUpsOnlyIn(after, before), showTopUp),
  ];
  return changes.filter((change) => JSON.stringify(change.before) !== JSON.stringify(change.after));
}

export function keyChange(
  action: AuditAction,
  before: KeyRecord | undefined,
  after: KeyRecord | undefined,
): Change {
  const show = (key: KeyRecord | undefined): unknown =>
    key && {
      name: key.name,
      user: key.user,
      team: key.team,
      manage: key.manage,
      expires_at: toTime(key.expiresAtMs),
    };
  return { action, target: (after ?? before)?.id, before: show(before), after: show(after) };
}
