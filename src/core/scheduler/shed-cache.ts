import type { Shed } from "./types.ts";

export const REPEAT_MS_MAX = 250;
const SCOUT_AFTER_MS = 150;
const REPLACEMENTS_MAX = 4;

interface Entry {
  readonly shed: Shed;
  readonly atMs: number;
  hasScout: boolean;
  replacements: number;
}

/**
 * Repeats an upstream's refusal for a moment. What an upstream sheds is refunded, so a flood would
 * otherwise meet no limit, and swamp the object that all tenants share.
 *
 * Shortly before an entry lapses, one request goes ahead. If it is shed too, the entry is renewed
 * before the rest of the flood can follow. A key names an upstream and a class, so the policy
 * bounds the entries.
 */
export class ShedCache {
  readonly #entries = new Map<string, Entry>();

  set(queueKey: string, shed: Shed, nowMs: number): void {
    const known = this.#entries.get(queueKey);
    // Refusals of replacements must not renew the allowance that let them through.
    if (!shed.isRepeatable || (known && nowMs - known.atMs < SCOUT_AFTER_MS && nowMs >= known.atMs))
      return;
    this.#entries.set(queueKey, { shed, atMs: nowMs, hasScout: false, replacements: 0 });
  }

  get(queueKey: string, nowMs: number, supersedes = false, model?: string): Shed | undefined {
    const entry = this.#entries.get(queueKey);
    if (!entry) return undefined;
    const pausedModel = entry.shed.model;
    if (model !== undefined && pausedModel !== undefined && model !== pausedModel) return undefined;
    const ageMs = nowMs - entry.atMs;
    const waitMs = (entry.shed.retryAfterMs ?? 0) - ageMs;
    if (ageMs < 0 || ageMs >= REPEAT_MS_MAX || waitMs <= 0) {
      this.#entries.delete(queueKey);
      return undefined;
    }
    // A full queue may still have a place for a request that replaces one of its waiters.
    if (supersedes && entry.shed.code === "overloaded" && entry.replacements++ < REPLACEMENTS_MAX)
      return undefined;
    if (ageMs >= SCOUT_AFTER_MS && !entry.hasScout) {
      entry.hasScout = true;
      return undefined;
    }
    return { ...entry.shed, retryAfterMs: waitMs };
  }
}
