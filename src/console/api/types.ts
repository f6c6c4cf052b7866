// The members of the API's answers that the console reads. /_sluice/openapi.json has them all.

export const METERS = ["requests", "tokens", "spend", "concurrent", "streams", "jobs"] as const;
export type Meter = (typeof METERS)[number];

type OneOrMany = string | string[];

/** A limit as the policy writes it. */
export interface LimitDefinition extends Partial<Record<Meter, string | number>> {
  algorithm?: string;
  burst?: number;
  wait?: string;
  per?: OneOrMany;
  when?: Record<string, OneOrMany | undefined>;
  mode?: string;
}

export interface Limit {
  name: string;
  meter: Meter;
  source: "plan" | "operator" | "own";
  limit: number;
  remaining: number;
  algorithm?: string;
  burst?: number;
  per: string[];
  when: Record<string, string[]>;
  mode: "enforce" | "shadow";
  period_ms?: number;
  reset_ms?: number;
  refill_factor?: number;
  expires_at?: string;
  definition?: LimitDefinition;
}

export interface Standing {
  tenant: string;
  plan: string;
  user?: string;
  manager: boolean;
  suspended: boolean;
  limits: Limit[];
}

export interface Counts {
  requests: number;
  admitted: number;
  refused: number;
  refusals: Record<string, number>;
  successes: number;
  tokens: number;
  spend: number;
  cost_per_success?: number;
}

export interface UsageRow extends Counts {
  time: string;
  group?: string;
}

export interface Usage {
  from: string;
  to: string;
  totals: Counts;
  rows: UsageRow[];
  next_cursor?: string;
}

export interface Key {
  id: string;
  name?: string;
  user?: string;
  manage: boolean;
  created_at: string;
  expires_at?: string;
}

export interface Stream {
  id: string;
  kind: string;
  route: string;
  user?: string;
  age_ms: number;
  events_in?: number;
  events_out?: number;
  buffered_bytes?: number;
  buffer_bytes?: number;
}

export interface Job {
  id: string;
  status: "pending" | "running" | "completed" | "failed" | "canceled" | "expired" | "dead";
  route: string;
  user?: string;
  attempts: number;
  created_at: string;
  last_error?: { message: string };
  progress?: { percent?: number; stage?: string };
}

export interface AuditEntry {
  id: string | number;
  time: string;
  actor: string;
  action: string;
  target?: string;
  before?: unknown;
  after?: unknown;
}

export interface TenantSummary {
  id: string;
  plan?: string;
  suspended?: boolean;
  last_seen_at?: string;
  recent: Pick<Counts, "requests" | "refused" | "tokens" | "spend">;
}

export interface TenantSettings {
  assigned_plan?: string;
  suspended: boolean;
  plans: string[];
}

export interface Queue {
  class: string;
  length: number;
  max?: number;
  slots_in_use: number;
  oldest_wait_ms?: number;
}

export interface Upstream {
  name: string;
  managed: boolean;
  paused?: boolean;
  capacity?: Partial<Record<Meter, string | number>>;
  overridden?: boolean;
  slots?: { in_use: number; limit?: number };
  queues?: Queue[];
  breaker?: "closed" | "open" | "probing";
}
