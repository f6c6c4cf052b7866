import { MINUTE_MS } from "../../lib/util/units.ts";
import { firstRecentMinute } from "./sightings.ts";

/** How many attempts got no place at an upstream, for one reason. */
export interface ShedCount {
  readonly upstream: string;
  readonly code: string;
  readonly count: number;
}

export interface ShedMinute extends ShedCount {
  /** The minute's number, since the epoch. */
  readonly minute: number;
}

function summed<Entry extends ShedCount>(
  entries: readonly Entry[],
  keyOf: (entry: Entry) => string,
): Entry[] {
  const sums = new Map<string, Entry>();
  for (const entry of entries) {
    const key = keyOf(entry);
    sums.set(key, { ...entry, count: entry.count + (sums.get(key)?.count ?? 0) });
  }
  return [...sums.values()];
}

/**
 * What each upstream has shed in the last minutes. Its own object cannot count that, as a cached
 * refusal turns most of a flood away before it gets there.
 */
export class RecentSheds {
  #minutes: readonly ShedMinute[];

  constructor(saved: readonly ShedMinute[] = []) {
    this.#minutes = saved;
  }

  add(counts: readonly ShedCount[], nowMs: number): void {
    const minute = Math.floor(nowMs / MINUTE_MS);
    this.#minutes = summed(
      [...this.#recent(nowMs), ...counts.map((count) => ({ ...count, minute }))],
      (it) => `${it.minute} ${it.code} ${it.upstream}`,
    );
  }

  read(nowMs: number): ShedCount[] {
    return summed(
      this.#recent(nowMs).map(({ upstream, code, count }) => ({ upstream, code, count })),
      (it) => `${it.code} ${it.upstream}`,
    );
  }

  save(): readonly ShedMinute[] {
    return this.#minutes;
  }

  #recent(nowMs: number): ShedMinute[] {
    return this.#minutes.filter(({ minute }) => minute >= firstRecentMinute(nowMs));
  }
}
