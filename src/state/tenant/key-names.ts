import { AUDIT_LENGTH_MAX } from "../storage/audit-log.ts";
import type { TenantStores } from "./stores.ts";

/** Looks up the names of keys for one report. A revoked key has one while the audit log remembers it. */
export function keyNamer({
  keys,
  auditLog,
}: Pick<TenantStores, "keys" | "auditLog">): (id: string | undefined) => string | undefined {
  let audited: Map<string | undefined, string> | undefined;
  function readAudited(): Map<string | undefined, string> {
    const names = new Map<string | undefined, string>();
    for (const { action, target, before, after } of auditLog.list(AUDIT_LENGTH_MAX)) {
      const { name } = (before ?? after ?? {}) as { name?: string };
      if (action.startsWith("key.") && name !== undefined) names.set(target, name);
    }
    return names;
  }
  function lookUp(id: string): string | undefined {
    const key = keys.get(id);
    return key ? key.name : (audited ??= readAudited()).get(id);
  }
  const known = new Map<string | undefined, string | undefined>();
  return (id) => {
    if (id && !known.has(id)) known.set(id, lookUp(id));
    return known.get(id);
  };
}
