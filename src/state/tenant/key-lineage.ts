import type { AuditEntry } from "../storage/audit-log.ts";

/** The most revoked ancestors that a key remembers: half of them the nearest, and half the furthest. */
export const ANCESTORS_MAX = 32;
const KEY_ACTOR = "key:";

interface Descended {
  readonly id: string;
  readonly createdBy: string;
  readonly ancestors?: readonly string[];
}

function keyIdsOf(actor: string): string[] {
  return actor.startsWith(KEY_ACTOR) ? [actor.slice(KEY_ACTOR.length)] : [];
}

/** The ids of a key's known ancestors. All but the last are gone, so that one links to the rest. */
function ancestorsOf({ ancestors, createdBy }: Descended): readonly string[] {
  return ancestors ?? keyIdsOf(createdBy);
}

/** The keys that would lose their line if `removedIds` went, each with that line written into it. */
export function orphansOf<Key extends Descended>(
  removedIds: readonly string[],
  keys: readonly Key[],
): Key[] {
  const ids = new Set(removedIds);
  const removed = new Map(keys.filter(({ id }) => ids.has(id)).map((key) => [key.id, key]));
  const lineOf = (key: Key): readonly string[] => {
    const own = ancestorsOf(key);
    const link = removed.get(own.at(-1) ?? "");
    const line = link ? [...own, ...lineOf(link)] : own;
    return line.toSpliced(ANCESTORS_MAX / 2, Math.max(0, line.length - ANCESTORS_MAX));
  };
  return keys
    .filter((key) => !ids.has(key.id) && ids.has(ancestorsOf(key).at(-1) ?? ""))
    .map((key) => ({ ...key, ancestors: lineOf(key) }));
}

/**
 * The keys that came of one, through any number of others. The audit log supplies the links that
 * 0.1 dropped when it revoked a key.
 */
export function descendantsOf<Key extends Descended>(
  id: string,
  keys: readonly Key[],
  audit: readonly AuditEntry[],
): Key[] {
  const children = new Map<string, Set<string>>();
  const link = (ancestors: readonly string[], child: string): void => {
    for (const it of ancestors)
      children.set(it, (children.get(it) ?? new Set<string>()).add(child));
  };
  for (const key of keys) link(ancestorsOf(key), key.id);
  for (const { action, actor, target = "" } of audit)
    if (action === "key.create") link(keyIdsOf(actor), target);
  const family = new Set([id]);
  for (const member of family) for (const child of children.get(member) ?? []) family.add(child);
  return keys.filter((key) => key.id !== id && family.has(key.id));
}
