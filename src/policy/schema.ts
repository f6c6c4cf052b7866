import * as z from "zod/mini";
import { LOCATION_HINTS } from "../lib/util/locations.ts";
import * as field from "./fields.ts";
import { auth, type jwt } from "./schema/auth.ts";
import { globalLimit, plan, type limit } from "./schema/plans.ts";
import { route, type cors, type stream } from "./schema/routes.ts";
import { upstream } from "./schema/upstreams.ts";

export const policySchema = z.lazy(() =>
  z.strictObject({
    auth: z.prefault(auth, {}),
    tenants: z._default(z.record(field.text, field.name), {}),
    locations: z._default(z.record(field.text, z.enum(LOCATION_HINTS)), {}),
    limits: z._default(z.record(field.name, globalLimit), {}),
    plans: z._default(z.record(field.name, plan), {}),
    upstreams: z._default(z.record(field.name, upstream), {}),
    jobs: z.prefault(
      z.strictObject({
        storage: z.prefault(field.bytes("4KiB", "4GiB"), "512MiB"),
        retention: z.prefault(field.durationMs("100ms", "90day"), "7day"),
        deadline: z.prefault(field.durationMs(), "1day"),
      }),
      {},
    ),
    alerts: z.prefault(z.strictObject({ webhook: z.optional(field.httpUrl) }), {}),
    routes: z._default(z.array(route), []),
  }),
);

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
