/** A share that is not renewed for this long is presumed abandoned. */
export const SHARE_LIFETIME_MS = 60_000;

/** What one body or stream may hold whatever the budget says, so that small ones always pass. */
export const UNBUDGETED_BYTES = 64 * 1024;

/** One request's part of a budget. */
export interface Share {
  /**
   * Sets the size of the share and renews it. Growing fails, and changes nothing, if it would fill
   * more than `fullness` of the budget or of the tenant's half.
   */
  resize(bytes: number, nowMs: number, fullness?: number): boolean;
  renew(nowMs: number): void;
  release(): void;
}

interface Entry {
  readonly tenant: string;
  bytes: number;
  expiresAtMs: number;
}

/**
 * Memory that all tenants of an isolate share, and of which one tenant gets at most half.
 * Shares expire, because a cancelled request or an aborted object runs no clean-up.
 */
export class ByteBudget {
  readonly #bytesMax: number;
  readonly #entries = new Set<Entry>();
  readonly #tenantBytes = new Map<string, number>();
  #bytes = 0;

  constructor(bytesMax: number) {
    this.#bytesMax = bytesMax;
  }

  get bytes(): number {
    return this.#bytes;
  }

  share(tenant: string): Share {
    const entry: Entry = { tenant, bytes: 0, expiresAtMs: 0 };
    return {
      resize: (bytes, nowMs, fullness = 1) => {
        entry.expiresAtMs = nowMs + SHARE_LIFETIME_MS;
        if (!this.#fits(entry, bytes, fullness)) {
          this.#releaseWhere(({ expiresAtMs }) => expiresAtMs <= nowMs);
          if (!this.#fits(entry, bytes, fullness)) return false;
        }
        this.#set(entry, bytes);
        return true;
      },
      renew: (nowMs) => void (entry.expiresAtMs = nowMs + SHARE_LIFETIME_MS),
      release: () => this.#set(entry, 0),
    };
  }

  /** Drops a tenant's shares. Those that are still in use come back with their next resize. */
  reset(tenant: string): void {
    this.#releaseWhere((entry) => entry.tenant === tenant);
  }

  #fits(entry: Entry, bytes: number, fullness: number): boolean {
    const growth = bytes - entry.bytes;
    const room = this.#bytesMax * fullness;
    const tenantBytes = this.#tenantBytes.get(entry.tenant) ?? 0;
    return growth <= 0 || (this.#bytes + growth <= room && tenantBytes + growth <= room / 2);
  }

  #releaseWhere(isDead: (entry: Entry) => boolean): void {
    for (const entry of this.#entries) if (isDead(entry)) this.#set(entry, 0);
  }

  #set(entry: Entry, bytes: number): void {
    const growth = bytes - entry.bytes;
    if (growth === 0) return;
    const tenantBytes = (this.#tenantBytes.get(entry.tenant) ?? 0) + growth;
    if (tenantBytes === 0) this.#tenantBytes.delete(entry.tenant);
    else this.#tenantBytes.set(entry.tenant, tenantBytes);
    this.#bytes += growth;
    entry.bytes = bytes;
    if (bytes === 0) this.#entries.delete(entry);
    else this.#entries.add(entry);
  }
}
