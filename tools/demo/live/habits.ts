import type { Identity } from "../../scripts/lib/tokens.ts";

interface Call {
  path: string;
  headers?: Record<string, string>;
  body?: object;
}

/** A caller that makes one call again and again. */
export interface Habit extends Identity {
  call: Call;
  /** At its busiest. */
  perMinute: number;
}

const ECHO: Call = { path: "/echo" };
const FLAKY: Call = { path: "/flaky" };
const EXPORT: Call = { ...FLAKY, headers: { prefer: "respond-async" } };
const REPORT: Call = { path: "/events/report?steps=100&seconds=25" };
const WATCH: Call = {
  path: "/events/watch?steps=900&seconds=45",
  headers: { accept: "text/event-stream" },
};
const SEARCH: Call = {
  path: "/mcp",
  headers: { accept: "application/json, text/event-stream" },
  body: {
    jsonrpc: "2.0",
    id: 1,
    method: "tools/call",
    params: { name: "search", arguments: { query: "weir" } },
  },
};

function chat(model: string, outputTokens: number): Call {
  const messages = [{ role: "user", content: "What does a sluice gate do?" }];
  return {
    path: "/v1/chat/completions",
    body: { model, messages, max_completion_tokens: outputTokens },
  };
}

export const HABITS: Habit[] = [
  { tenant: "acme", user: "web", call: ECHO, perMinute: 360 },
  { tenant: "acme", user: "web", call: WATCH, perMinute: 6 },
  { tenant: "acme", user: "agent", call: SEARCH, perMinute: 24 },
  { tenant: "acme", user: "agent", call: chat("stand-in-large", 200), perMinute: 75 },
  { tenant: "acme", user: "cron", call: REPORT, perMinute: 6 },
  { tenant: "acme", user: "cron", call: EXPORT, perMinute: 10 },
  { tenant: "globex", user: "support", call: chat("stand-in-large", 200), perMinute: 75 },
  { tenant: "globex", user: "sync", call: FLAKY, perMinute: 40 },
  { tenant: "initech", user: "bot", call: chat("stand-in-small", 60), perMinute: 15 },
  { tenant: "noisy", user: "scraper", call: ECHO, perMinute: 280 },
];
