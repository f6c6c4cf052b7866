import { PROTOCOLS } from "../../../src/core/protocols/index.ts";
import { readJsonBody } from "../../../src/lib/http/json-body.ts";
import { encode } from "./streams.ts";

const ENDPOINTS = {
  chat: ["openai", "/v1/chat/completions"],
  completions: ["openai", "/v1/completions"],
  responses: ["openai", "/v1/responses"],
  compact: ["openai", "/v1/responses/compact"],
  anthropic: ["anthropic", "/v1/messages"],
  gemini: ["gemini", "/v1beta/models/m:generateContent"],
};

/** What a protocol makes of a POST, or of a GET if there is no body. */
export function describeAt(protocol, target, body) {
  const url = new URL(target, "http://gateway");
  const head = { method: body ? "POST" : "GET", url, headers: new Headers() };
  const json = body && readJsonBody(encode(JSON.stringify(body)), head.headers);
  return PROTOCOLS[protocol].describe(head, json, url.pathname);
}

/** The same for one of `ENDPOINTS`, with the model `m` unless the body names another. */
export const describeCall = (name, body) => describeAt(...ENDPOINTS[name], { model: "m", ...body });
