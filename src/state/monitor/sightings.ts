import { KIB, MINUTE_MS } from "../../lib/util/units.ts";
import { addTraffic, type TenantTraffic, type Traffic } from "./traffic.ts";

export const RECENT_MINUTES = 15;
/** The room for sightings in the row that every report rewrites: about 2,000 tenants with a minute each. */
const SIGHTINGS_CHARS_MAX = 320 * KIB;
/** About what a sighting takes up as JSON, beside its tenant's name, and also each of its minutes. */
const ENTRY_CHARS = 70;

export interface Minute extends Traffic {
  /** The minute's number, since the epoch. */
  readonly minute: number;
}

/** What the reports have said of a tenant since it was last filed in the list. */
export interface Sighting {
  readonly tenant: string;
  /** Its plan as of `seenMs`. */
  readonly plan: string;
  readonly seenMs: number;
  readonly minutes: readonly Minute[];
}

export function firstRecentMinute(nowMs: number): number {
  return Math.floor(nowMs / MINUTE_MS) - RECENT_MINUTES + 1;
}

/** Sums the traffic of each minute, and leaves out those that are no longer recent. */
export function recentMinutes(minutes: readonly Minute[], nowMs: number): Minute[] {
  const sums = new Map<number, Minute>();
  for (const more of minutes) {
    const { minute } = more;
    if (minute < firstRecentMinute(nowMs)) continue;
    const sum = sums.get(minute);
    sums.set(minute, sum ? { minute, ...addTraffic(sum, more) } : more);
  }
  return [...sums.values()];
}

/** The tenants' traffic that is not yet in the list. It is saved with the metrics, and so costs no row. */
export class Sightings {
  readonly #byTenant: Map<string, Sighting>;

  constructor(saved: readonly Sighting[] = []) {
    this.#byTenant = new Map(saved.map((sighting) => [sighting.tenant, sighting]));
  }

  get isEmpty(): boolean {
    return this.#byTenant.size === 0;
  }

  get isFull(): boolean {
    let chars = 0;
    for (const { tenant, minutes } of this.#byTenant.values())
      chars += tenant.length + ENTRY_CHARS * (1 + minutes.length);
    return chars > SIGHTINGS_CHARS_MAX;
  }

  add({ tenant, plan, traffic, idleMs }: TenantTraffic, nowMs: number): void {
    const seenMs = nowMs - idleMs;
    const known = this.#byTenant.get(tenant);
    const minute = { minute: Math.floor(seenMs / MINUTE_MS), ...traffic };
    const minutes = recentMinutes([...(known?.minutes ?? []), minute], nowMs);
    const latest = known && known.seenMs >= seenMs ? known : { tenant, plan, seenMs };
    this.#byTenant.set(tenant, { ...latest, minutes });
  }

  /** Removes all sightings, and returns them. */
  take(): Sighting[] {
    const all = this.save();
    this.#byTenant.clear();
    return all;
  }

  save(): Sighting[] {
    return [...this.#byTenant.values()];
  }
}
