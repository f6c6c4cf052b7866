export const MEASURES = ["requests", "refused", "tokens", "spend"] as const;

/** What a tenant's requests came to. `spend` is the money spent, in nanos. */
export type Traffic = Readonly<Record<(typeof MEASURES)[number], number>>;

export const NO_TRAFFIC: Traffic = { requests: 0, refused: 0, tokens: 0, spend: 0 };

export function addTraffic(a: Traffic, b: Traffic): Traffic {
  return {
    requests: a.requests + b.requests,
    refused: a.refused + b.refused,
    tokens: a.tokens + b.tokens,
    spend: a.spend + b.spend,
  };
}

/** What one isolate has seen of a tenant since its last report. */
export interface TenantTraffic {
  readonly tenant: string;
  readonly plan: string;
  readonly traffic: Traffic;
  /** The time since the tenant's last request ended. */
  readonly idleMs: number;
}
