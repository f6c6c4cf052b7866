import type { Head } from "../../lib/http/head.ts";
import { RequestBody } from "./body.ts";
import type { Scope } from "./scope.ts";

/** An HTTP request as it reached the gateway. */
export interface Inbound extends Head {
  readonly request: Request;
  readonly body: RequestBody;
}

export function inboundOf(request: Request, scope: Scope): Inbound {
  const { method, headers } = request;
  const body = new RequestBody(request, scope);
  return { method, url: new URL(request.url), headers, request, body };
}
