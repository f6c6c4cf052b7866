import { randomUUID } from "node:crypto";
import { bearer } from "./gateway.ts";

export const MCP_HEADERS = {
  "content-type": "application/json",
  accept: "application/json, text/event-stream",
};

/** Someone who sends `headers` with every request. It follows the gateway through a restart. */
export function callerWith(gateway, headers = {}) {
  const caller = {
    headers,
    fetch: (path, init = {}) =>
      gateway.fetch(path, { ...init, headers: { ...headers, ...init.headers } }),
    /** Reads the response to its end, so that it holds no slot afterwards. */
    async send(path, init) {
      const response = await caller.fetch(path, init);
      const text = await response.text();
      const isJson = /json/.test(response.headers.get("content-type")) && text !== "";
      return {
        status: response.status,
        headers: Object.fromEntries(response.headers),
        body: isJson ? JSON.parse(text) : text,
      };
    },
    status: async (path, init) => (await caller.send(path, init)).status,
    async inTurn(count, path, init) {
      const statuses = [];
      while (statuses.length < count) statuses.push(await caller.status(path, init));
      return statuses;
    },
    atOnce: (count, path, init) =>
      Promise.all(Array.from({ length: count }, () => caller.status(path, init))),
    /** Posts JSON-RPC. A string goes as it is, for bodies that `JSON.stringify` cannot make. */
    rpc: (path, message, extraHeaders) =>
      caller.send(path, {
        method: "POST",
        headers: { ...MCP_HEADERS, ...extraHeaders },
        body: typeof message === "string" ? message : JSON.stringify(message),
      }),
    async remaining(name) {
      const { body } = await caller.send("/_sluice/v1/limits");
      return body.limits.find((limit) => limit.name === name).remaining;
    },
  };
  return caller;
}

/** A caller with a JWT, of a tenant that no other test uses unless `tenant` names one. */
export async function callerOn(gateway, plan, { tenant = randomUUID(), ...claims } = {}) {
  return { ...callerWith(gateway, await bearer(tenant, { plan, ...claims })), tenant };
}

/** `[200, 429, 429]` becomes `{ 200: 1, 429: 2 }`. */
export function tally(values) {
  const counts = {};
  for (const value of values) counts[value] = (counts[value] ?? 0) + 1;
  return counts;
}

export function toolCall(name, id = 1) {
  return { jsonrpc: "2.0", id, method: "tools/call", params: { name } };
}
