import { anthropic } from "./anthropic.ts";
import { gemini } from "./gemini.ts";
import { http } from "./http.ts";
import { mcp } from "./mcp.ts";
import { openai } from "./openai.ts";
import type { Protocol, ProtocolName } from "./protocol.ts";

export const PROTOCOLS: Readonly<Record<ProtocolName, Protocol>> = {
  http,
  mcp,
  openai,
  anthropic,
  gemini,
};
