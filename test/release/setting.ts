// The policy and the upstream of the gateway whose state is recorded.
import { JWT } from "../support/gateway.ts";

const url = "${UPSTREAM_URL}";
const paced = { route: "paced" };
const prices = { big: { input: 1000, output: 2000 } };

/** The answer to every call of the model. It costs 0.70. */
const MODEL_RESPONSE = {
  id: "resp_0123456789abcdef0123456789abcdef",
  object: "response",
  status: "completed",
  model: "big",
  output: [],
  usage: { input_tokens: 500, output_tokens: 100, total_tokens: 600 },
};

// The periods are long, so that nothing refills while a test reads.
export const POLICY = {
  auth: { default_plan: "free", jwt: JWT },
  plans: {
    free: {
      limits: {
        bucket: { requests: "40/month", algorithm: "token-bucket" },
        sliding: { requests: "50/10day", algorithm: "sliding-window", per: "user" },
        leaky: { requests: "10/month", algorithm: "leaky-bucket", when: paced },
        daily: { tokens: "10k/day" },
        credit: { spend: "5/total" },
        backlog: { jobs: 10 },
      },
    },
    pro: { extends: "free" },
    business: {
      limits: {
        allowance: { spend: "1/month", overflow: "wallet" },
        wallet: { spend: "0/total" },
        teams: { tokens: "1M/month", per: "team" },
        talk: { messages: "100/month" },
        slots: { concurrent: 5 },
      },
    },
    bulk: {
      limits: { volume: { requests: "100k/month" }, slots: { concurrent: 100 } },
    },
  },
  tenants: { globex: "business", "cut-off": "business", leased: "bulk" },
  limits: {
    everyone: { requests: "1M/month" },
    outlay: { spend: "100/month" },
  },
  upstreams: {
    api: { url, capacity: { concurrent: 10 } },
    scarce: { url, capacity: { requests: "1/day" } },
    paused: { url, capacity: {} },
    broken: { url, breaker: { failures: 1, cooldown: "1day" } },
    reports: { url },
    plain: { url },
    model: { url, prices },
    stuck: { url, prices, capacity: { tokens: "100k/day" } },
  },
  routes: [
    { name: "api", path: "/api", upstream: "api", reserve: { tokens: 500, spend: 1 } },
    { name: "paced", path: "/paced", upstream: "api" },
    ...["scarce", "paused", "broken"].map((name) => ({ name, path: `/${name}`, upstream: name })),
    { name: "plain", path: "/plain", upstream: "plain" },
    { name: "chat", path: "/v1/*", upstream: "model", protocol: "openai" },
    { name: "stuck", path: "/stuck/*", upstream: "stuck", protocol: "openai", strip_prefix: true },
    {
      name: "reports",
      path: "/reports/*",
      upstream: "reports",
      jobs: "always",
      job_order: "user",
      job_attempts: 2,
      job_backoff: "1ms",
      notify: `${url}/notices`,
    },
  ],
};

export const ALERTS = { webhook: `${url}/alerts` };

/** An upstream on a bad day: it takes no notice or alert, and a job's path says how that job fares. */
export function answerBadly(request, response) {
  const answer = (status, headers) => response.writeHead(status, headers).end("Привіт, it's done");
  if (["/reports/running", "/responses"].includes(request.url)) return;
  if (request.url === "/v1/responses") {
    response.setHeader("content-type", "application/json");
    return response.end(JSON.stringify(MODEL_RESPONSE));
  }
  if (["/notices", "/alerts"].includes(request.url)) return answer(429, { "retry-after": "3600" });
  if (request.url === "/reports/pending") return answer(503, { "retry-after": "3600" });
  if (["/reports/dead", "/broken"].includes(request.url)) return answer(500);
  answer(200, { "content-type": "text/plain", "sluice-usage": "tokens=100, spend=0.25" });
}
