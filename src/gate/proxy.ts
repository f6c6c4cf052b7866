import type { Handler } from "hono";
import { wantsRawBody } from "../http/content-coding.ts";
import type { Bindings } from "../policy/load.ts";
import type { GateEnv } from "./gate.ts";
import type { Outbound } from "./outbound.ts";

/** Sends a request to its upstream, and resolves with the response's headers. */
export function forward(outbound: Outbound, env: Bindings): Promise<Response> {
  const { upstream, method, path, search, headers, body, signal } = outbound;
  for (const [name, value] of upstream.headers) headers.set(name, value);
  const url = `${upstream.origin ?? outbound.origin}${upstream.basePath}${path}${search}`;
  const init: RequestInit = { method, headers, body, signal, redirect: "manual" };
  if (wantsRawBody(outbound)) init.encodeResponseBody = "manual";
  if (upstream.service !== undefined) return (env[upstream.service] as Fetcher).fetch(url, init);
  // Cloudflare's cache would hand one tenant's /export.csv to the next.
  return fetch(url, { ...init, cache: "no-store" });
}

/** The front door's last handler. */
export const proxy: Handler<GateEnv> = (c) => {
  c.set("resend", (outbound) => forward(outbound, c.env));
  return forward(c.get("outbound"), c.env);
};
