import type { Head, StreamFormat } from "../http/head.ts";
import type { JsonBody } from "../http/json-body.ts";
import type { Refusal } from "../http/refusal.ts";
import type { Call } from "../policy/facts.ts";
import type { StreamFailure } from "../streams/failure.ts";
import type { ConflationRule } from "../streams/options.ts";
import type { Findings, Inspector } from "../streams/pipeline.ts";

export const PROTOCOL_NAMES = ["http", "mcp"] as const;
export type ProtocolName = (typeof PROTOCOL_NAMES)[number];

export interface Wording {
  readonly contentType: string;
  readonly body: string;
}

export interface StreamError {
  readonly failure: StreamFailure;
  readonly format: StreamFormat;
  readonly requestId: string;
  /** Empty if the relay was lost. */
  readonly findings: Findings;
}

/** How the gateway speaks to one caller, in terms that its client understands. */
export interface Voice {
  refusal(refusal: Refusal, requestId: string): Wording;
  /** The same under status 200, if the protocol has a way. */
  inBand?(refusal: Refusal, requestId: string): Wording | undefined;
  /** Whole events that make the client raise an error. */
  streamError(error: StreamError): string;
}

export interface Description {
  /** What the limits count. A request without calls is never shed. */
  readonly calls: readonly Call[];
  readonly session?: string;
  /** A standing stream mostly idles, so it gives its `concurrent` slots back once it is open. */
  readonly stream: "none" | "announced" | "standing";
  /** The part of the body that must reach the upstream even if the rest is shed. */
  readonly essentialBody?: string;
  readonly voice: Voice;
  /** Why the request cannot be let through, when enough was read to say so in its own voice. */
  readonly fault?: Refusal;
}

/** What a protocol needs to know to follow a stream. It travels to the object. */
export interface StreamContext {
  /** The path that was asked of the upstream. */
  readonly upstreamPath: string;
  /** What the gateway put before the path, and what it took off. */
  readonly addedPrefix: string;
  readonly strippedPrefix: string;
}

export interface Protocol {
  /** For a request that has not been described. */
  readonly voice: Voice;
  readonly sseHeartbeat: string;
  needsBody(head: Head, hasBody: boolean): boolean;
  describe(head: Head, body: JsonBody | undefined): Description | Refusal;
  createInspector(routeRules: readonly ConflationRule[], context: StreamContext): Inspector;
}

export function jsonWording(body: unknown): Wording {
  return { contentType: "application/json", body: JSON.stringify(body) };
}

/** One event in either format. */
export function formatEvent(format: StreamFormat, data: unknown, name?: string): string {
  const json = JSON.stringify(data);
  if (format === "ndjson") return `${json}\n`;
  return `${name === undefined ? "" : `event: ${name}\n`}data: ${json}\n\n`;
}
