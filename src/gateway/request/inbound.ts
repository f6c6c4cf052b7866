import type { Head } from "../../lib/http/head.ts";
import { RequestBody } from "./body.ts";
import type { Scope } from "./scope.ts";

/** An HTTP request as it reached the gateway, before anything is built for it. */
export interface Arrival extends Head {
  readonly request: Request;
}

/** An HTTP request that has a scope, within which its body can be read. */
export interface Inbound extends Arrival {
  readonly body: RequestBody;
}

export function arrivalOf(request: Request): Arrival {
  return { method: request.method, url: new URL(request.url), headers: request.headers, request };
}

export function inboundOf(request: Request, scope: Scope, arrival = arrivalOf(request)): Inbound {
  const { method, url, headers } = arrival;
  return { method, url, headers, request, body: new RequestBody(request, scope) };
}
