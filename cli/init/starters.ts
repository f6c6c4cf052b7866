import type { Route } from "../../src/policy/policy.ts";
import { providerAt } from "../check/prices.ts";

export type ProtocolName = Route["protocol"];

/** What a first policy and a first call look like for one protocol. */
export interface Starter {
  /** The name of its route and of its upstream. */
  readonly name: string;
  /** A call that counts against the first limit. */
  readonly call: {
    readonly path: string;
    readonly headers?: readonly string[];
    readonly body?: object;
  };
  /** How the gateway signs in to an LLM provider. */
  readonly provider?: {
    readonly secret: string;
    readonly header: string;
    readonly scheme?: string;
  };
}

/** The end of an address that an SDK adds by itself. */
const SDK_PATH_SUFFIX = /\/v1(beta)?(\/(chat\/completions|responses|messages))?$/;
const JSON_TYPE = "Content-Type: application/json";
const messages = [{ role: "user", content: "Hello" }];

export const STARTERS: Record<ProtocolName, Starter> = {
  http: { name: "api", call: { path: "/" } },
  mcp: {
    name: "mcp",
    call: {
      path: "/mcp",
      headers: [JSON_TYPE, "Accept: application/json, text/event-stream"],
      body: {
        jsonrpc: "2.0",
        id: 1,
        method: "tools/call",
        params: { name: "TOOL", arguments: {} },
      },
    },
  },
  openai: {
    name: "llm",
    provider: { secret: "OPENAI_API_KEY", header: "authorization", scheme: "Bearer " },
    call: {
      path: "/v1/chat/completions",
      headers: [JSON_TYPE],
      body: { model: "MODEL", max_completion_tokens: 16, messages },
    },
  },
  anthropic: {
    name: "llm",
    provider: { secret: "ANTHROPIC_API_KEY", header: "x-api-key" },
    call: {
      path: "/v1/messages",
      headers: [JSON_TYPE, "anthropic-version: 2023-06-01"],
      body: { model: "MODEL", max_tokens: 16, messages },
    },
  },
  gemini: {
    name: "llm",
    provider: { secret: "GEMINI_API_KEY", header: "x-goog-api-key" },
    call: {
      path: "/v1beta/models/MODEL:generateContent",
      headers: [JSON_TYPE],
      body: {
        contents: [{ parts: [{ text: "Hello" }] }],
        generationConfig: { maxOutputTokens: 16 },
      },
    },
  },
};

/** What a new front door stands before. */
export interface Target extends Starter {
  readonly protocol: ProtocolName;
  readonly url: string;
}

/** The protocol of a known LLM provider's API, and `http` for any other address. */
export function protocolAt(upstream: string): ProtocolName {
  const { hostname, pathname } = new URL(upstream);
  const provider = providerAt(upstream);
  if (provider === "anthropic" || provider === "openai") return provider;
  // The other providers' domains serve more than models, such as files or their customers' apps.
  if (provider === "google") return hostname.startsWith("generativelanguage.") ? "gemini" : "http";
  return provider && /\/v1\/?$/.test(pathname) ? "openai" : "http";
}

/**
 * An upstream's path goes before the request's. So where the address already ends in what clients
 * will ask for, such as an MCP endpoint or `/v1`, that part is left to them.
 */
export function aimAt(upstream: string, protocol: ProtocolName): Target {
  const starter = STARTERS[protocol];
  const { origin, pathname } = new URL(upstream);
  const path = pathname.replace(/\/+$/, "");
  if (protocol === "mcp" && path !== "") {
    return { ...starter, protocol, url: origin, call: { ...starter.call, path: pathname } };
  }
  const base = starter.provider ? path.replace(SDK_PATH_SUFFIX, "") : path;
  return { ...starter, protocol, url: origin + base };
}
