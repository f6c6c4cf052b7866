import type { Head, StreamFormat } from "../../lib/http/head.ts";
import type { JsonBody } from "../../lib/http/json-body.ts";
import type { Refusal } from "../../lib/http/refusal.ts";
import type { ObservedUsage } from "../cost/observed-usage.ts";
import type { Surcharge } from "../cost/surcharge.ts";
import type { Call } from "../limits/descriptor.ts";
import type { LimitStatus } from "../limits/limit.ts";
import type { StreamFailure } from "../streams/failure.ts";
import type { ConflationRule } from "../streams/options.ts";
import type { Findings, Inspector } from "../streams/pipeline.ts";

const LLM_PROTOCOL_NAMES = ["openai", "anthropic", "gemini"] as const;
export const PROTOCOL_NAMES = ["http", "mcp", ...LLM_PROTOCOL_NAMES] as const;
export type ProtocolName = (typeof PROTOCOL_NAMES)[number];

export function isLlmProtocol(name: string): boolean {
  return LLM_PROTOCOL_NAMES.some((known) => known === name);
}

export interface ErrorBody {
  /** The status in place of the refusal's own, where a client would misread that. */
  readonly status?: number;
  readonly headers?: Readonly<Record<string, string>>;
  readonly contentType: string;
  readonly body: string;
}

export interface StreamError {
  readonly failure: StreamFailure;
  readonly format: StreamFormat;
  readonly requestId: string;
  /** What the relay learnt from the stream. Empty if the relay was lost. */
  readonly findings: Findings;
}

/** How the gateway's errors are formatted for one caller, so that its client understands them. */
export interface ErrorFormat {
  refusal(refusal: Refusal, requestId: string): ErrorBody;
  /** Formats a refusal under status 200, if the protocol has a way. */
  inBand?(refusal: Refusal, requestId: string): ErrorBody | undefined;
  /** Whole events that make the client raise an error. */
  streamError(error: StreamError): string;
  /** Puts the tenant's limits into a response's headers, where the protocol has its own for that. */
  adjustHeaders?(headers: Headers, statuses: readonly LimitStatus[], nowMs: number): void;
}

/**
 * - `state` names something stored at the provider.
 * - `model` is a second language model, and `imageModel` the one behind an image tool.
 * - `price` changes what the call costs, and `cap` how much it may write.
 * - `unmetered` would hide a part of that cost, and `unknown` could do any of these.
 */
export type FindingKind =
  | "state"
  | "model"
  | "imageModel"
  | "price"
  | "cap"
  | "unmetered"
  | "unknown";

/** Something in an LLM request that is not known to be harmless. */
export interface Finding {
  readonly kind: FindingKind;
  /** The field or the type of tool, as the request spells it. */
  readonly name: string;
  /** The id, model or setting that it gives, if that is one short text or a number. */
  readonly value?: string;
  /** The id that it names, if that is of a kind that an answer can make, and so a tenant can own. */
  readonly providerId?: string;
  /** What it adds to the model's standard price. */
  readonly surcharge?: Surcharge;
}

/** What bounds a request's worst case, besides its cap. */
export interface Bounds {
  /** The most tokens that its text can come to. */
  readonly textTokens: number;
  /** Whether an attachment, stored state or a tool of the provider's may fill the model's context. */
  readonly mayFillContext: boolean;
  /** The most uses of tools that the provider runs, once `limitsToolUses` has been applied. */
  readonly toolUses: number;
  /** The further uses that are held for tools whose limit is null, unless the call is lowered. */
  readonly spareToolUses: number;
  /** How many times the model may write up to its cap. */
  readonly outputRounds: number;
  /** The least cap that may be written into it. */
  readonly outputCapMin: number;
}

/** What the gateway changes in a request for a model's work. */
export interface Changes {
  readonly model?: string;
  readonly outputCap?: number;
  readonly capField?: string;
  /** Whether a limit has lowered the call, and so its thinking budget and its unlimited tools. */
  readonly isLowered?: boolean;
  /** Whether a tool that the provider runs is given a limit on uses, where it has none. */
  readonly limitsToolUses?: boolean;
}

/** A request for a model's work. */
export interface Generation {
  readonly model: string;
  /** An estimate of the prompt's tokens. */
  readonly inputTokens: number;
  /** The cap on output for each choice, if the request names one. */
  readonly outputCap: number | undefined;
  /** Whether the endpoint has a field for an output cap. Compaction has none. */
  readonly takesCap: boolean;
  /** How many outputs are asked for. 0 where there is no output, as for embeddings. */
  readonly choices: number;
  /** What the request sets aside for thinking, which its cap must exceed. */
  readonly thinkingTokens: number;
  readonly bounds: Bounds;
  readonly runsInBackground?: boolean;
  /** Whether each choice is an image. `outputCap` is then the most that one can take, and no field. */
  readonly makesImages?: boolean;
  /** The ids that the caller wrote itself. An answer that repeats one has not made it. */
  readonly echoes?: readonly string[];
  /** Whether the gateway asks for usage that the caller did not, and must keep it to itself. */
  readonly hidesUsage: boolean;
  /**
   * The request as it goes to the provider. Without `body`, that is the caller's own.
   * `text` is given again, so that a long stream need not keep it.
   */
  readonly rewrite: (
    text: string,
    changes: Changes,
  ) => {
    path: string;
    body?: string;
  };
}

/** Follows a plain response for its usage and its ids. */
export interface UsageScanner {
  push(chunk: Uint8Array): void;
  observedUsage(): ObservedUsage;
  madeIds(): string[];
}

/** Takes the ids that a stream makes, before the events that hold them are sent on. */
export interface IdSink {
  add(ids: readonly string[]): void;
  /** Called when the answer is complete. `isFinal` says that its protocol's last event has come. */
  save(isFinal: boolean): void;
}

export interface Description {
  /** What the limits count. */
  readonly calls: readonly Call[];
  readonly session?: string;
  /**
   * The kind of stream that the request announces. A subscription mostly idles, so it gives its
   * `concurrent` slots back once it is open.
   */
  readonly stream: "none" | "announced" | "subscription";
  /** Whether it asks for a WebSocket. */
  readonly isSocket?: boolean;
  /** The part of the body that must reach the upstream even if the rest is shed. */
  readonly essentialBody?: (text: string) => string;
  readonly generation?: Generation;
  /** The model that the caller named, where the route's `model` has replaced it in all the rest. */
  readonly alias?: string;
  /** Writes the route's `model` into a request that is no generation, such as a count of tokens. */
  readonly rewriteAlias?: (text: string) => ReturnType<Generation["rewrite"]>;
  readonly findings?: readonly Finding[];
  /** What a GET of the provider's models asks for: one `model`, or without that the list. */
  readonly catalog?: { readonly model?: string };
  readonly errorFormat: ErrorFormat;
  /** Why the request cannot be let through, when enough was read to say so in its own error format. */
  readonly fault?: Refusal;
}

/** What a protocol needs to know to follow a stream. It travels to the object. */
export interface StreamContext {
  /** The path that was asked of the upstream. */
  readonly upstreamPath: string;
  /** What the gateway put before the path, and what it took off. */
  readonly addedPrefix: string;
  readonly strippedPrefix: string;
  readonly hidesUsage?: boolean;
}

/** The context of a stream whose addresses need no rewriting. */
export const UNPREFIXED: StreamContext = { upstreamPath: "/", addedPrefix: "", strippedPrefix: "" };

export interface Protocol {
  /** The error format for a request that has not been described. */
  readonly errorFormat: ErrorFormat;
  /**
   * Whether `describe` needs the body. `path` is the request's, less the prefix that the route
   * strips.
   */
  needsBody(head: Head, hasBody: boolean, path: string): boolean;
  /** `model` is the route's, which replaces the one that the request names. */
  describe(
    head: Head,
    body: JsonBody | undefined,
    path: string,
    model?: string,
  ): Description | Refusal;
  createInspector(
    routeRules: readonly ConflationRule[],
    context: StreamContext,
    idSink?: IdSink,
  ): Inspector;
  createBodyScanner?(): UsageScanner;
}

/** One event in either format. */
export function formatEvent(format: StreamFormat, data: unknown, name?: string): string {
  const json = JSON.stringify(data);
  if (format === "ndjson") return `${json}\n`;
  return `${name === undefined ? "" : `event: ${name}\n`}data: ${json}\n\n`;
}
