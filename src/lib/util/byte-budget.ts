import { KIB, MIB } from "./units.ts";

/** How long a share lasts without renewal, before it is presumed abandoned. */
export const SHARE_LIFETIME_MS = 60_000;

/** The size up to which a share is counted but never refused. Its request's own objects take more. */
export const ASSURED_BYTES = 8 * KIB;

/** How full a tenant's half, and the whole budget, may be for memory that is only nice to have. */
const SPARE_FULLNESS = { tenant: 0.25, total: 0.75 };

/** One request's part of a budget. */
export interface Share {
  readonly bytes: number;
  /**
   * Sets the size of the share and renews it. Growing fails, and leaves the size as it was, if it
   * would fill more than `fullness` of the budget or of the tenant's half.
   */
  resize(bytes: number, nowMs: number, fullness?: number): boolean;
  /** Whether there is room for something that the request could do without, such as reading ahead. */
  hasSpareRoom(): boolean;
  /** Lets the budget take the share back when another needs it, and call `onEvict`; `undefined` forbids it. */
  setEvictable(onEvict: (() => void) | undefined): void;
  renew(nowMs: number): void;
  release(): void;
}

interface Entry {
  readonly tenant: string;
  readonly group: string | undefined;
  bytes: number;
  expiresAtMs: number;
  onEvict?: () => void;
}

/** What still passes when the budget is spent. */
export interface Reserve {
  /** Further memory, for tenants that hold at most `tenantBytesMax` in all, or no more than they leave of it. */
  readonly bytes: number;
  readonly tenantBytesMax: number;
  readonly assuredBytes: number;
}

const NO_RESERVE: Reserve = { bytes: 0, tenantBytesMax: 0, assuredBytes: 0 };

/**
 * Memory that all tenants of an isolate share, and of which one tenant gets at most half.
 * Shares expire, because a cancelled request or an aborted object runs no clean-up.
 */
export class ByteBudget {
  readonly #bytesMax: number;
  readonly #reserve: Reserve;
  readonly #entries = new Set<Entry>();
  readonly #tenantBytes = new Map<string, number>();
  #bytes = 0;

  constructor(bytesMax: number, reserve: Reserve = NO_RESERVE) {
    this.#bytesMax = bytesMax;
    this.#reserve = reserve;
  }

  get bytes(): number {
    return this.#bytes;
  }

  /** Opens an empty share for a tenant. `group` names the shares that `reset` drops together. */
  share(tenant: string, group?: string): Share {
    const entry: Entry = { tenant, group, bytes: 0, expiresAtMs: 0, onEvict: undefined };
    return {
      get bytes() {
        return entry.bytes;
      },
      resize: (bytes, nowMs, fullness = 1) => {
        entry.expiresAtMs = nowMs + SHARE_LIFETIME_MS;
        if (!this.#fits(entry, bytes, fullness) && !this.#makeRoom(entry, bytes, fullness, nowMs))
          return false;
        this.#set(entry, bytes);
        return true;
      },
      hasSpareRoom: () =>
        this.#bytes < this.#bytesMax * SPARE_FULLNESS.total &&
        this.#bytesOf(tenant) < (this.#bytesMax / 2) * SPARE_FULLNESS.tenant,
      setEvictable: (onEvict) => void (entry.onEvict = onEvict),
      renew: (nowMs) => void (entry.expiresAtMs = nowMs + SHARE_LIFETIME_MS),
      release: () => this.#set(entry, 0),
    };
  }

  /** Drops a tenant's shares of one group. Those that are still in use come back with their next resize. */
  reset(tenant: string, group?: string): void {
    for (const entry of this.#entries)
      if (entry.tenant === tenant && entry.group === group) this.#set(entry, 0);
  }

  #bytesOf(tenant: string): number {
    return this.#tenantBytes.get(tenant) ?? 0;
  }

  #fitsTenant(entry: Entry, bytes: number, fullness: number): boolean {
    return this.#bytesOf(entry.tenant) + bytes - entry.bytes <= (this.#bytesMax * fullness) / 2;
  }

  #fits(entry: Entry, bytes: number, fullness: number): boolean {
    const growth = bytes - entry.bytes;
    const reserve = this.#reserve;
    if (growth <= 0 || bytes <= reserve.assuredBytes) return true;
    const allBytes = this.#bytesMax + reserve.bytes;
    const leftBytes = Math.min(reserve.bytes, allBytes - this.#bytes - growth);
    const isLight =
      this.#bytesOf(entry.tenant) + growth <= Math.max(reserve.tenantBytesMax, leftBytes);
    const room = isLight ? allBytes : this.#bytesMax * fullness;
    return this.#bytes + growth <= room && this.#fitsTenant(entry, bytes, fullness);
  }

  /** Drops what has expired, and then evicts the oldest shares, the tenant's own first. */
  #makeRoom(entry: Entry, bytes: number, fullness: number, nowMs: number): boolean {
    const evictable: Entry[] = [];
    for (const other of this.#entries) {
      if (other.expiresAtMs <= nowMs) this.#set(other, 0);
      else if (other.onEvict && other !== entry) evictable.push(other);
    }
    const evictUntilFits = (candidates: readonly Entry[]): boolean => {
      for (const other of candidates) {
        if (this.#fits(entry, bytes, fullness)) return true;
        other.onEvict?.();
        this.#set(other, 0);
      }
      return this.#fits(entry, bytes, fullness);
    };
    return (
      evictUntilFits(evictable.filter(({ tenant }) => tenant === entry.tenant)) ||
      (this.#fitsTenant(entry, bytes, fullness) &&
        evictUntilFits(evictable.filter(({ tenant }) => tenant !== entry.tenant)))
    );
  }

  #set(entry: Entry, bytes: number): void {
    const growth = bytes - entry.bytes;
    if (growth === 0) return;
    const tenantBytes = this.#bytesOf(entry.tenant) + growth;
    if (tenantBytes === 0) this.#tenantBytes.delete(entry.tenant);
    else this.#tenantBytes.set(entry.tenant, tenantBytes);
    this.#bytes += growth;
    entry.bytes = bytes;
    if (bytes === 0) this.#entries.delete(entry);
    else this.#entries.add(entry);
  }
}

const RESERVE: Reserve = { bytes: 8 * MIB, tenantBytesMax: MIB, assuredBytes: ASSURED_BYTES };

/** The bodies, stream buffers and socket queues of every tenant in this isolate, which has 128 MB. */
export const memoryBudget = new ByteBudget(72 * MIB, RESERVE);
