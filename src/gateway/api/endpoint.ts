import type * as z from "zod/mini";
import type { Subject } from "../../core/limits/descriptor.ts";
import type { Refusal } from "../../lib/http/refusal.ts";
import type { TenantAdminStub } from "../../state/tenant/rpc.ts";
import type { RequestContext } from "../proxy/context.ts";
import type { Reply } from "../request/reply.ts";

export const API_PREFIX = "/_sluice";

export function isApiPath(canonicalPath: string): boolean {
  return `${canonicalPath}/`.startsWith(`${API_PREFIX}/`);
}

/** Who is asking, and for which tenant. The operator asks as a manager of any. */
export interface Principal extends Subject {
  readonly isManager: boolean;
  /** For the audit log: `operator`, `billing`, `key:ID`, `user:NAME`, or `token` for a JWT without a user. */
  readonly actor: string;
}

/** What tools/scripts/build-console.ts makes. The hashes are SHA-256, in base64. */
export interface ConsolePage {
  readonly html: string;
  readonly hash: string;
  readonly scriptHash: string;
  readonly styleHash: string;
}

export interface ApiRequest extends RequestContext {
  readonly consolePage?: ConsolePage;
}

export interface Input<Query = unknown, Body = unknown> extends ApiRequest {
  readonly params: Readonly<Record<string, string | undefined>>;
  readonly query: Query;
  readonly body: Body;
  /** The body as it was written, before its units were read. */
  readonly written: unknown;
}

export interface TenantInput<Query = unknown, Body = unknown> extends Input<Query, Body> {
  readonly principal: Principal;
  readonly admin: TenantAdminStub;
}

/** An answer whose body outlasts its handler. It sends itself, and ends the request with its last byte. */
export type Delivery = (reply: Reply) => Response | Promise<Response>;

export type Answer = Response | Refusal | Delivery;

/** What a route takes and gives. The same schemas check its requests and make the OpenAPI document. */
export interface Contract<
  Query extends z.ZodMiniObject = z.ZodMiniObject,
  Body extends z.ZodMiniType = z.ZodMiniType,
> {
  readonly method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  /** Under `/_sluice`, with parameters as `{name}`. */
  readonly path: string;
  readonly summary: string;
  /** The request headers that it reads, each with its meaning. */
  readonly headers?: Readonly<Record<string, string>>;
  readonly query?: Query;
  readonly body?: Body;
  readonly bodyBytesMax?: number;
  /** By status: the schema of a JSON answer, the media types of others, or an empty list for no body. */
  readonly replies: Readonly<Record<number, z.ZodMiniType | readonly (z.ZodMiniType | string)[]>>;
}

/** A route about one tenant. The operator reaches each `/v1` route under `/admin/tenants/{tenant}`. */
export interface TenantEndpoint<
  Query extends z.ZodMiniObject = z.ZodMiniObject,
  Body extends z.ZodMiniType = z.ZodMiniType,
> extends Contract<Query, Body> {
  /** `owner` is any caller, and also an anonymous tenant where it can have jobs. */
  readonly access: "owner" | "caller" | "manager" | "operator";
  /** Whether its success puts the tenant in the list of tenants, as it may come before any traffic. */
  readonly listsTenant?: boolean;
  handle(input: TenantInput<z.output<Query>, z.output<Body>>): Promise<Answer>;
}

/** A route about the gateway as a whole. */
export interface GatewayEndpoint<
  Query extends z.ZodMiniObject = z.ZodMiniObject,
  Body extends z.ZodMiniType = z.ZodMiniType,
> extends Contract<Query, Body> {
  readonly access: "anyone" | "operator";
  handle(input: Input<z.output<Query>, z.output<Body>>): Answer | Promise<Answer>;
}

export type Endpoint =
  | (TenantEndpoint & { subject: "tenant" })
  | (GatewayEndpoint & { subject: "gateway" });

export function tenantEndpoint<Query extends z.ZodMiniObject, Body extends z.ZodMiniType>(
  definition: TenantEndpoint<Query, Body>,
): Endpoint {
  return { ...definition, subject: "tenant" };
}

export function gatewayEndpoint<Query extends z.ZodMiniObject, Body extends z.ZodMiniType>(
  definition: GatewayEndpoint<Query, Body>,
): Endpoint {
  return { ...definition, subject: "gateway" };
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

export function noContent(): Response {
  return new Response(null, { status: 204 });
}
