import type { PolicyInput } from "../src/policy/schema.ts";

/** A tenant on `roomy` is never refused. One on `spent` is admitted once, and then always refused. */
export function benchPolicy(upstreamUrl: string): PolicyInput {
  return {
    auth: { default_plan: "roomy", jwt: { secret: "${JWT_SECRET}", audience: "sluicegate" } },
    plans: {
      roomy: { limits: { rate: { requests: "1000000/s" }, inflight: { concurrent: 10_000 } } },
      spent: { extends: "roomy", limits: { rate: { requests: "1/24h" } } },
    },
    upstreams: { bench: { url: upstreamUrl } },
    routes: [{ name: "all", path: "/*", upstream: "bench" }],
  };
}
