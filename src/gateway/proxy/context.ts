import type { AskHost } from "../../auth/identify.ts";
import type { Gateway } from "../admission/gateway.ts";
import type { Inbound } from "../request/inbound.ts";
import type { Scope } from "../request/scope.ts";
import type { Send } from "./outbound.ts";

/** An HTTP request, with what every step on its way needs. */
export interface RequestContext {
  readonly gateway: Gateway;
  readonly inbound: Inbound;
  readonly scope: Scope;
  readonly send: Send;
  readonly askHost?: AskHost;
  /** The response's headers that middleware in front of the gate has set. */
  readonly presetHeaders?: readonly [string, string][];
}
