import type { PolicyInput } from "../../src/policy/schema.ts";

export const SCARCE_SLOTS = 4;

/** The demo has a policy of its own, so that editing `policy.toml` does not change its story. */
export function demoPolicy(upstreamUrl: string): PolicyInput {
  return {
    auth: {
      default_plan: "free",
      from: ["header:authorization", "query:access_token"],
      jwt: { secret: "${JWT_SECRET}", audience: "sluicegate" },
    },
    tenants: { writer: "prepaid", "crowd-*": "unlimited" },
    plans: {
      free: {
        limits: {
          rate: { requests: "60/min", burst: 20 },
          search: { requests: "2/min", when: { tool: "search" } },
          viewers: { streams: 3, when: { route: "events" } },
        },
      },
      prepaid: { limits: { credit: { tokens: "5500/total" } } },
      unlimited: {},
    },
    upstreams: {
      demo: { url: upstreamUrl },
      scarce: {
        url: upstreamUrl,
        capacity: { concurrent: SCARCE_SLOTS },
        classes: { everyone: { queue: 20, wait: "1s" } },
      },
    },
    routes: [
      { name: "mcp", path: "/mcp", upstream: "demo", protocol: "mcp", refusal: "in-band" },
      { name: "events", path: "/events/*", upstream: "demo" },
      { name: "chat", path: "/v1/*", upstream: "demo", protocol: "openai" },
      { name: "echo", path: "/echo/*", upstream: "demo" },
      { name: "slow", path: "/slow", upstream: "scarce" },
    ],
  };
}
