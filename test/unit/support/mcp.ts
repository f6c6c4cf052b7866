import { mcp } from "../../../src/core/protocols/mcp.ts";
import { readJsonBody } from "../../../src/lib/http/json-body.ts";
import { encode } from "./streams.ts";

export const rpc = (method, params) => ({ jsonrpc: "2.0", id: 1, method, params });
export const CALL = rpc("tools/call", { name: "echo" });
export const CANCEL = { jsonrpc: "2.0", method: "notifications/cancelled" };

/** A string is the body as it is written. Unlike Node's `Headers`, these keep their spaces, as workerd's do. */
export function describeMcp(message, { method = "POST", headers: given = {} } = {}) {
  const headers = { get: (name) => given[name] ?? null, has: (name) => name in given };
  const text = typeof message === "string" ? message : JSON.stringify(message);
  const body = message === undefined ? undefined : readJsonBody(encode(text), headers);
  return mcp.describe({ method, url: new URL("http://gateway/mcp"), headers }, body, "/mcp");
}
