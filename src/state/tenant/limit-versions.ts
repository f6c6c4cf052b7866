import { hash32 } from "../../lib/util/hash.ts";
import type { JsonRecord } from "../../lib/util/json.ts";
import type { PlanLimit } from "../../policy/plans.ts";
import { writeLimit } from "../../policy/write-limit.ts";
import { rejected, type Rejected, type TenantPatch } from "./patch.ts";
import type { CustomLimit } from "./settings.ts";

/** The version that a change expects its limit to have. `null` expects no limit, and `*` any. */
export type Expected = string | null;

/** What stands under a name: a limit, or an override, which may drop one. */
type Standing = PlanLimit | CustomLimit;

function definitionOf(standing: Standing): JsonRecord | false {
  return standing.definition ?? writeLimit(standing as PlanLimit);
}

/** Changes with what a limit says and when it expires, and when an override takes the plan's place. */
export function versionOf(standing: Standing): string {
  if (standing.definition === false) return "dropped";
  const isPlans = standing.definition === undefined;
  const text = JSON.stringify([isPlans, definitionOf(standing), standing.expiresAtMs]);
  return hash32(text).toString(16).padStart(8, "0");
}

/** Rejects a change whose author has not seen what now stands under `name`. */
export function checkVersion(
  name: string,
  standing: Standing | undefined,
  expected: Expected | undefined,
): Rejected | undefined {
  const current = standing && { version: versionOf(standing), definition: definitionOf(standing) };
  const isMet = expected === "*" ? current : expected === (current?.version ?? null);
  if (expected === undefined || isMet) return undefined;
  const fault = !current
    ? `The limit ${name} has been removed since you read it.`
    : expected === null
      ? `The name ${name} is in use.`
      : `The limit ${name} has changed since you read it.`;
  return { ...rejected("precondition_failed", fault), current };
}

/** Checks each version that a patch expects, against the live overrides and the limits in force. */
export function checkPatchVersions(
  { expected = [], limits: changes }: TenantPatch,
  overrides: readonly CustomLimit[],
  limits: readonly PlanLimit[],
): Rejected | undefined {
  for (const { name, version } of expected) {
    const override = overrides.find((it) => it.name === name);
    const wanted = changes.find((it) => it.name === name)?.override;
    // A repeat after a lost answer finds its own change, and replaces nothing.
    const isMade = wanted
      ? override && versionOf(override) === versionOf(wanted)
      : wanted === null && !override;
    if (isMade) continue;
    const standing = override ?? limits.find((it) => it.name === name && it.source !== "own");
    const conflict = checkVersion(name, standing, version);
    if (conflict) return conflict;
  }
  return undefined;
}
