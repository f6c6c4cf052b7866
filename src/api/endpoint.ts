import type * as z from "zod";
import type { Env } from "../gate/env.ts";
import type { Exchange } from "../gate/exchange.ts";
import type { Refusal } from "../http/refusal.ts";
import type { Who } from "../policy/facts.ts";
import type { Policy } from "../policy/policy.ts";

export const OWN_PREFIX = "/_sluice";

/** Who is asking, and for which tenant. */
export interface Principal extends Who {
  readonly isManager: boolean;
}

export interface OwnRequest {
  readonly exchange: Exchange;
  readonly policy: Policy;
  readonly env: Env;
}

export interface ApiCall<Query> extends OwnRequest {
  readonly principal: Principal;
  readonly params: Readonly<Record<string, string | undefined>>;
  readonly query: Query;
}

export type Answer = Response | Refusal;

/** One of a tenant's routes under `/_sluice`. */
export interface Endpoint<Query extends z.ZodObject = z.ZodObject> {
  readonly method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  /** With parameters as `{name}`. */
  readonly path: string;
  /** `owner` also admits anonymous tenants, where they can have jobs. */
  readonly access: "owner" | "caller";
  readonly query?: Query;
  handle(call: ApiCall<z.output<Query>>): Promise<Answer>;
}

/** Gives `handle` the type of its query. */
export function endpoint<Query extends z.ZodObject>(definition: Endpoint<Query>): Endpoint {
  return definition;
}

export function json(
  body: unknown,
  init: { status?: number; headers?: Record<string, string> } = {},
): Response {
  return Response.json(body, {
    ...init,
    headers: { "cache-control": "no-store", ...init.headers },
  });
}
