import type { PolicyInput } from "../../../src/policy/schema.ts";
import { throwawayPolicy } from "../../scripts/lib/local-policy.ts";
import { signToken, type Identity } from "../../scripts/lib/tokens.ts";

export const STREAMS_MAX = 10_000;
/** The limit of the plan `hot`. */
export const HOT_LIMIT_PER_SECOND = 1000;

/** They have room for all of a benchmark's traffic. */
const GLOBAL_LIMITS = { everyone: { requests: "1000000/s" }, inflight: { concurrent: 10_000 } };

export interface Setup {
  /** Every Worker of a comparison gets the same. */
  readonly vars: Record<string, string>;
  /** The same, with `[limits]` over all tenants in the policy. */
  readonly globalVars: Record<string, string>;
  readonly heartbeatMs: number;
  sign(identity: Identity): Promise<string>;
}

/** A tenant on `roomy` is never refused. One on `spent` is admitted once, and then always refused. */
function benchPolicy(upstreamUrl: string): PolicyInput {
  return {
    auth: { default_plan: "roomy", jwt: { secret: "${JWT_SECRET}", audience: "sluicegate" } },
    plans: {
      roomy: { limits: { rate: { requests: "1000000/s" }, inflight: { concurrent: 10_000 } } },
      hot: { extends: "roomy", limits: { rate: { requests: `${HOT_LIMIT_PER_SECOND}/s` } } },
      spent: { extends: "roomy", limits: { rate: { requests: "1/24h" } } },
      streaming: {
        extends: "roomy",
        limits: { open: { streams: STREAMS_MAX }, budget: { tokens: "1000M/min" } },
      },
    },
    upstreams: { bench: { url: upstreamUrl } },
    routes: [
      { name: "chat", path: "/v1/*", upstream: "bench", protocol: "openai" },
      { name: "all", path: "/*", upstream: "bench" },
    ],
  };
}

export function setUp(upstreamUrl: string): Setup {
  const written = benchPolicy(upstreamUrl);
  const { policy, vars } = throwawayPolicy(written);
  return {
    vars,
    globalVars: { ...vars, POLICY: JSON.stringify({ ...written, limits: GLOBAL_LIMITS }) },
    heartbeatMs: policy.defaultRoute.stream.heartbeatMs,
    sign: (identity) => signToken(policy, identity),
  };
}
