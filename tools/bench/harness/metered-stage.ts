import { createServer } from "node:http";
import type { PolicyInput } from "../../../src/policy/schema.ts";
import { throwawayPolicy } from "../../scripts/lib/local-policy.ts";
import { listenOnLoopback } from "../../scripts/lib/loopback.ts";
import { signToken } from "../../scripts/lib/tokens.ts";
import { ANSWERS, type Traffic } from "./load.ts";
import { UPSTREAM_BODY } from "./upstream.ts";

const MODEL = "bench-1";
const PROMPT = "Name the three longest rivers of Europe, and say where each one ends.";
const CHAT = { model: MODEL, messages: [{ role: "user", content: PROMPT }], max_tokens: 200 };
const USAGE = { prompt_tokens: 20, completion_tokens: 30, total_tokens: 50 };

const event = (data: object): string => `data: ${JSON.stringify(data)}\n\n`;

/** The metered calls: what each sends, and what the provider answers under a new id. */
const CALLS = {
  chat: {
    path: "/v1/chat/completions",
    body: CHAT,
    answer: (id: string) =>
      JSON.stringify({
        id: `chatcmpl-${id}`,
        object: "chat.completion",
        choices: [{ index: 0, message: { content: "Volga" }, finish_reason: "stop" }],
        usage: USAGE,
      }),
  },
  stream: {
    path: "/v1/chat/completions",
    body: { ...CHAT, stream: true },
    answer: (id: string) =>
      event({ id: `chatcmpl-${id}`, choices: [{ index: 0, delta: { content: "Volga" } }] }) +
      event({ id: `chatcmpl-${id}`, choices: [], usage: USAGE }) +
      "data: [DONE]\n\n",
  },
  response: {
    path: "/v1/responses",
    body: { model: MODEL, input: PROMPT, max_output_tokens: 200 },
    answer: (id: string) =>
      JSON.stringify({
        id: `resp_${id}`,
        object: "response",
        status: "completed",
        output: [
          { id: `msg_${id}`, type: "message", content: [{ type: "output_text", text: "Volga" }] },
        ],
        usage: { input_tokens: 20, output_tokens: 30, total_tokens: 50 },
      }),
  },
};

export type CallKind = keyof typeof CALLS | "plain";

/** A plan with a budget and no other limit of tokens or spend. It is too large to refuse. */
function meteredPolicy(url: string): PolicyInput {
  const limits = {
    rate: { requests: "1000000/s" },
    inflight: { concurrent: 10_000 },
    monthly: { spend: "1M/month" },
  };
  return {
    auth: { default_plan: "paid", jwt: { secret: "${JWT_SECRET}", audience: "sluicegate" } },
    plans: { paid: { limits } },
    upstreams: { bench: { url, prices: { [MODEL]: { input: 2, output: 10 } } } },
    routes: [
      { name: "chat", path: "/v1/*", upstream: "bench", protocol: "openai" },
      { name: "all", path: "/*", upstream: "bench" },
    ],
  };
}

export interface MeteredStage {
  readonly vars: Record<string, string>;
  /** One kind of call through the Worker at `url`, by a tenant of its own. */
  traffic(url: string, kind: CallKind): Promise<Traffic>;
}

/** Starts a provider that answers at once, and gives the policy for a gateway before it. */
export async function startMeteredStage(): Promise<MeteredStage> {
  let seen = 0;
  const server = createServer({ noDelay: true, keepAliveTimeout: 0 }, (request, response) => {
    let body = "";
    request.on("data", (piece) => (body += String(piece)));
    request.on("end", () => {
      const isStream = body.includes('"stream":true');
      const call = isStream
        ? CALLS.stream
        : Object.values(CALLS).find(({ path }) => path === request.url);
      seen++;
      response.setHeader("content-type", isStream ? "text/event-stream" : "application/json");
      response.end(call?.answer(crypto.randomUUID().replaceAll("-", "")) ?? UPSTREAM_BODY);
    });
  });
  const upstream = { url: await listenOnLoopback(server, 0), seen: () => seen };
  const { policy, vars } = throwawayPolicy(meteredPolicy(upstream.url));
  return {
    vars,
    async traffic(url, kind) {
      const token = await signToken(policy, { tenant: kind, user: "ann" });
      const expected = ANSWERS.admitted;
      if (kind === "plain")
        return { url, upstream, expected, nextCall: () => ({ path: "/items", token }) };
      const call = { path: CALLS[kind].path, token, json: JSON.stringify(CALLS[kind].body) };
      return { url, upstream, expected: { ...expected, body: /Volga/ }, nextCall: () => call };
    },
  };
}
