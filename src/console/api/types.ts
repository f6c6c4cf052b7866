// The management API's answers, as its schemas declare them. Only types are imported, so the bundle holds no Zod.
import type * as z from "zod/mini";
import type { Meter } from "../../core/limits/limit.ts";
import type { listingSchema as globalListingSchema } from "../../gateway/api/admin-limits.ts";
import type { tenantView as listedTenantView } from "../../gateway/api/admin-tenant-list.ts";
import type { tenantView } from "../../gateway/api/admin-tenants.ts";
import type { poolView, shedView, upstreamView } from "../../gateway/api/admin-upstreams.ts";
import type { auditPageSchema } from "../../gateway/api/audit.ts";
import type { explanation } from "../../gateway/api/explain.ts";
import type { keyView } from "../../gateway/api/keys.ts";
import type { listingSchema } from "../../gateway/api/limits.ts";
import type { streamView } from "../../gateway/api/streams.ts";
import type { usageView } from "../../gateway/api/usage.ts";
import type { chargeView } from "../../state/usage/view.ts";

export type { Meter };
export type { JobView as Job } from "../../state/jobs/view.ts";
export type LimitSummary = z.infer<typeof listingSchema>;
export type Limit = LimitSummary["limits"][number];
export type Explanation = z.infer<typeof explanation>;
export type Usage = z.infer<typeof usageView>;
export type UsageRow = Usage["rows"][number];
export type Counts = Usage["totals"];
export type Charge = z.infer<typeof chargeView>;
export type Key = z.infer<typeof keyView>;
export type Stream = z.infer<typeof streamView>;
export type AuditEntry = z.infer<typeof auditPageSchema>["entries"][number];
export type TenantSummary = z.infer<typeof listedTenantView>;
export type TenantListing = { tenants: TenantSummary[] };
export type TenantSettings = z.infer<typeof tenantView>;
export type Upstream = z.infer<typeof upstreamView>;
export type Pool = z.infer<typeof poolView>;
export type Shed = z.infer<typeof shedView>;
export type GlobalLimit = z.infer<typeof globalListingSchema>["limits"][number];
export type Queue = Upstream["queues"][number];

export const METERS: Meter[] = [
  "requests",
  "tokens",
  "spend",
  "messages",
  "concurrent",
  "streams",
  "jobs",
];

type OneOrMany = string | string[];

/** A limit as a form holds it, before the gateway has checked it. */
export interface LimitDefinition extends Partial<Record<Meter, string | number>> {
  algorithm?: string;
  burst?: number;
  wait?: string;
  per?: OneOrMany;
  when?: Record<string, OneOrMany | undefined>;
  mode?: string;
  overflow?: string;
}
