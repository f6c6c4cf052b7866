import type { PolicyInput } from "../../../src/policy/schema.ts";

/** Tight enough that the live traffic meets its limits, fills a queue and trips a breaker. */
export function livePolicy(url: string): PolicyInput {
  return {
    auth: { default_plan: "free", jwt: { secret: "${JWT_SECRET}", audience: "sluicegate" } },
    tenants: { acme: "team", globex: "team" },
    plans: {
      free: {
        limits: {
          rate: { requests: "60/min", burst: 20 },
          search: { requests: "10/min", when: { tool: "search" } },
          inflight: { concurrent: 4 },
          viewers: { streams: 3, when: { route: "events" } },
          backlog: { jobs: 5 },
          tokens: { tokens: "2k/min" },
          daily: { spend: "1/day" },
        },
      },
      team: {
        extends: "free",
        weight: 3,
        limits: {
          rate: { requests: "240/min", burst: 100, when: { route: "echo" } },
          inflight: { concurrent: 12 },
          viewers: { streams: 8, when: { route: "events" } },
          backlog: { jobs: 20 },
          tokens: { tokens: "8k/min" },
          daily: { spend: "20/day" },
          monthly: { spend: "200/month" },
        },
      },
    },
    upstreams: {
      app: { url, capacity: { concurrent: 20 } },
      llm: {
        url,
        prices: { "stand-in*": { input: 15, output: 75 } },
        capacity: { concurrent: 4 },
        classes: { chat: { queue: 10, wait: "5s" } },
      },
      legacy: { url, breaker: { failures: 3, cooldown: "10s" } },
    },
    routes: [
      { name: "mcp", path: "/mcp", upstream: "app", protocol: "mcp" },
      { name: "events", path: "/events/watch", upstream: "app" },
      { name: "report", path: "/events/report", upstream: "app", jobs: "always" },
      { name: "chat", path: "/v1/*", upstream: "llm", protocol: "openai" },
      { name: "export", path: "/flaky", upstream: "legacy", jobs: true, job_attempts: 1 },
      { name: "echo", path: "/echo/*", upstream: "app" },
    ],
  };
}
