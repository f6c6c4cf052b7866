import { limitKey } from "../../core/limits/limit.ts";
import type { JsonRecord } from "../../lib/util/json.ts";
import { targetOf } from "../../policy/limit-target.ts";
import type { PlanLimit } from "../../policy/plans.ts";
import type { Change } from "../storage/audit-log.ts";
import { checkVersion, type Expected } from "./limit-versions.ts";
import { rejected, type Rejected } from "./patch.ts";
import type { SettingsStore } from "./settings-store.ts";
import { compileCustom, CUSTOM_LIMITS_MAX, withItem } from "./settings.ts";
import type { TenantStores } from "./stores.ts";
import { LIMITS_PER_TARGET_MAX, TARGETED_LIMITS_MAX } from "./targeted-limits.ts";

function findOwnLimit(store: SettingsStore, name: string): PlanLimit | undefined {
  const shared = store.settings.ownLimits.find((it) => it.name === name);
  return shared ? compileCustom(shared, "own")[0] : store.targetedLimits.get(name);
}

/** Says why there is no room for a limit that takes the place of `old`. */
function lackOfRoom(
  { settings, targetedLimits }: SettingsStore,
  { name, when }: PlanLimit,
  old: PlanLimit | undefined,
): string | undefined {
  const areFull = (limits: readonly { name: string }[], max: number): boolean =>
    limits.filter((it) => it.name !== name).length >= max;
  const target = targetOf(when);
  if (!target)
    return areFull(settings.ownLimits, CUSTOM_LIMITS_MAX)
      ? `A tenant has at most ${CUSTOM_LIMITS_MAX} own limits, apart from those whose when names one user, team or key; delete one.`
      : undefined;
  if (targetedLimits.count >= TARGETED_LIMITS_MAX && !(old && targetOf(old.when)))
    return `A tenant has at most ${TARGETED_LIMITS_MAX} own limits for single users, teams and keys; delete one, or use per for those that are alike.`;
  return areFull(targetedLimits.of(target), LIMITS_PER_TARGET_MAX)
    ? `One ${target.fact} has at most ${LIMITS_PER_TARGET_MAX} own limits; delete one.`
    : undefined;
}

/** Whether what one limit has counted says nothing about the other. */
function countsOtherwise(old: PlanLimit, next: PlanLimit): boolean {
  const basisOf = ({ meter, per, when }: PlanLimit): string =>
    JSON.stringify([meter, per, targetOf(when)]);
  return basisOf(old) !== basisOf(next);
}

/** Sets one of a tenant's own limits, or deletes it. Returns what has changed, for the audit log. */
export function defineOwnLimit(
  stores: TenantStores,
  name: string,
  definition: JsonRecord | undefined,
  expected?: Expected,
): Change[] | Rejected {
  const { settingsStore } = stores;
  const { settings, targetedLimits } = settingsStore;
  const old = findOwnLimit(settingsStore, name);
  const written = definition && { name, definition };
  const [next] = written ? compileCustom(written, "own") : [];
  if (!old && !next) return rejected("not_found", "The tenant has no own limit of that name.");
  if (JSON.stringify(old?.definition) === JSON.stringify(definition)) return [];
  const conflict = checkVersion(name, old, expected);
  if (conflict) return conflict;
  const lack = next && lackOfRoom(settingsStore, next, old);
  if (lack) return rejected("conflict", lack);

  // Counters that no limit leads to any more would let a tenant fill its storage.
  if (old && (!next || countsOtherwise(old, next))) stores.resetCounters(limitKey(old));
  const target = next && targetOf(next.when);
  if (old) targetedLimits.remove(old);
  if (target) targetedLimits.add(next, target);
  if ([old, next].some((it) => it && !targetOf(it.when))) {
    const ownLimits = withItem(settings.ownLimits, name, target ? undefined : written);
    settingsStore.save({ ...settings, ownLimits });
  }
  const action = next ? "limit.set" : "limit.delete";
  return [{ action, target: name, before: old?.definition, after: definition }];
}
