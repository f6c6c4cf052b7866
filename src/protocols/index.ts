import { http } from "./http.ts";
import { mcp } from "./mcp.ts";
import type { Protocol, ProtocolName } from "./protocol.ts";

export const PROTOCOLS: Readonly<Record<ProtocolName, Protocol>> = { http, mcp };
