import * as z from "zod/mini";
import { adminLimitEndpoints } from "./admin-limits.ts";
import { tenantListEndpoints } from "./admin-tenant-list.ts";
import { adminTenantEndpoints } from "./admin-tenants.ts";
import { adminUpstreamEndpoints } from "./admin-upstreams.ts";
import { auditEndpoints } from "./audit.ts";
import { chargeEndpoints } from "./charges.ts";
import { consoleEndpoints } from "./console.ts";
import { gatewayEndpoint, json, type Endpoint } from "./endpoint.ts";
import { explainEndpoints } from "./explain.ts";
import { jobEndpoints } from "./jobs.ts";
import { keyEndpoints } from "./keys.ts";
import { limitEndpoints } from "./limits.ts";
import { metricsEndpoints } from "./metrics.ts";
import { openApiDocument } from "./openapi.ts";
import { resetEndpoints } from "./reset.ts";
import { serviceEndpoints } from "./service.ts";
import { streamEndpoints } from "./streams.ts";
import { usageEndpoints, usageExportEndpoints } from "./usage.ts";

let document: string | undefined;

const publicEndpoints = (): Endpoint[] => [
  gatewayEndpoint({
    method: "GET",
    path: "/health",
    access: "anyone",
    summary: "Whether the gateway is up, with a sound policy",
    replies: { 200: z.object({ status: z.literal("ok") }) },
    handle: () => json({ status: "ok" }),
  }),
  gatewayEndpoint({
    method: "GET",
    path: "/openapi.json",
    access: "anyone",
    summary: "This document",
    replies: { 200: z.looseObject({ openapi: z.string() }) },
    handle: () =>
      new Response((document ??= JSON.stringify(openApiDocument(allEndpoints()))), {
        headers: { "content-type": "application/json" },
      }),
  }),
];

/**
 * Every route under `/_sluice`. The operator has each of a tenant's `/v1` routes too.
 * Schemas are slow to build and most isolates serve no such route, so none is built before this call.
 */
export function allEndpoints(): Endpoint[] {
  const tenants = [
    ...limitEndpoints(),
    ...resetEndpoints(),
    ...explainEndpoints(),
    ...keyEndpoints(),
    ...usageEndpoints(),
    ...chargeEndpoints(),
    ...streamEndpoints(),
    ...auditEndpoints(),
    ...jobEndpoints(),
  ];
  const mirrored = tenants.map((it): Endpoint => ({
    ...it,
    access: "operator",
    path: it.path.replace("/v1", "/admin/tenants/{tenant}"),
  }));
  return [
    ...publicEndpoints(),
    ...consoleEndpoints(),
    ...tenants,
    ...tenantListEndpoints(),
    ...usageExportEndpoints(),
    ...adminTenantEndpoints(),
    ...mirrored,
    ...adminLimitEndpoints(),
    ...adminUpstreamEndpoints(),
    ...serviceEndpoints(),
    ...metricsEndpoints(),
  ];
}
