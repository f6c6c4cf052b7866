import * as z from "zod";
import * as field from "./fields.ts";
import { auth, type jwt } from "./schema/auth.ts";
import { plan, type limit } from "./schema/plans.ts";
import { route, type cors, type stream } from "./schema/routes.ts";
import { upstream } from "./schema/upstreams.ts";

export const policySchema = z.strictObject({
  auth: auth.prefault({}),
  tenants: z.record(field.text, field.name).default({}),
  plans: z.record(field.name, plan).default({}),
  upstreams: z.record(field.name, upstream).default({}),
  jobs: z
    .strictObject({
      storage: field.bytes("4KiB", "4GiB").prefault("512MiB"),
      retention: field.durationMs("100ms", "90day").prefault("7day"),
      deadline: field.durationMs().prefault("1day"),
    })
    .prefault({}),
  alerts: z.strictObject({ webhook: field.httpUrl.optional() }).prefault({}),
  routes: z.array(route).default([]),
});

/**
 * A policy as it is written, in TOML, JSON or TypeScript.
 *
 * @example
 * const policy: Policy = { plans: { free: { limits: { rate: { requests: "5/min" } } } } };
 */
export type PolicyInput = z.input<typeof policySchema>;
/** A policy with its defaults filled in, durations in milliseconds and sizes in bytes. */
export type PolicyConfig = z.output<typeof policySchema>;
export type LimitConfig = z.output<typeof limit>;
export type JwtConfig = z.output<typeof jwt>;
export type UpstreamConfig = z.output<typeof upstream>;
export type RouteConfig = z.output<typeof route>;
export type CorsConfig = z.output<typeof cors>;
export type StreamConfig = z.output<typeof stream>;
