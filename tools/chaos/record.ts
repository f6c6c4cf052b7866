// What the clients and the upstream saw, on one clock. The checks read this and nothing else.
import type { StorageFault, Target } from "./orders.ts";
import type { Algorithm, Isolate, RouteName } from "./policy.ts";

export interface Tenant {
  readonly name: string;
  /**
   * A `busy` tenant asks for more than it may, and its clients and upstream misbehave. A `lone` one
   * waits as it is told. A `quiet` one keeps well within its limits, and no fault is aimed at it.
   * A `keyed` one revokes keys that are in use. A `failing` one meets only failures, at an
   * upstream that the quiet ones use too. A `paying` one spends prepaid credit at a provider that keeps a bill.
   * A `hot` one calls fast enough for leases.
   */
  readonly role: "busy" | "lone" | "quiet" | "keyed" | "failing" | "paying" | "hot";
  readonly algorithm: Algorithm;
}

export type ClientManner = "well" | "reset" | "close" | "pause" | "trickle" | "oversize" | "flood";

export type UpstreamManner =
  | "well"
  | "hang"
  | "reset"
  | "429"
  | "not HTTP"
  | "rubbish"
  | "cut"
  | "freeze"
  | "short"
  | "long"
  | "huge event"
  | "flood"
  | "pause"
  | "endless";

export type Side = "client" | "upstream";

export interface Span {
  readonly startMs: number;
  readonly endMs: number;
}

/** What one end of a WebSocket did and saw. */
export interface SocketEnd {
  sentMessages: number;
  sentBytes: number;
  isDoneSending?: boolean;
  receivedMessages: number;
  largestMessageBytes: number;
  /** What was wrong with the first message that was not the one due. */
  flaw?: string;
  /** What it did that ends the socket. The time is taken before that. */
  act?: "close" | "vanish" | "oversize" | "flood";
  actedAtMs?: number;
  closeCode?: number;
  closedAtMs?: number;
}

export interface ApiKey {
  readonly id: string;
  readonly secret: string;
  readonly tenant: Tenant;
  readonly user: string;
  /** From the first request to revoke it until an answer, which may be never. */
  revocation?: Span;
}

/** How things stood when a client that had stopped reading a flood read on. */
export interface Stall {
  readonly slotsHeld: number;
  readonly isUpstreamClosed: boolean;
}

/** What the provider bills for one call. */
export interface Bill {
  readonly input: number;
  readonly output: number;
  readonly nanos: number;
}

/** One arrival of a call at the upstream. */
export interface Visit {
  readonly upstream: string;
  readonly tenant: string | undefined;
  readonly user: string | undefined;
  readonly requestId: string | undefined;
  readonly idempotencyKey: string | undefined;
  readonly manner: UpstreamManner;
  readonly atMs: number;
  /** Taken before the upstream's last act, so the gateway cannot have seen that any sooner. */
  doneAtMs?: number;
  isClosed: boolean;
  bodyBytes: number;
  writtenBytes: number;
  bill?: Bill;
  socket?: SocketEnd;
}

/** How a stream that arrived compares with the one that was sent. */
export interface StreamComparison {
  readonly flaw: string | undefined;
  readonly isComplete: boolean;
  readonly errorCode: string | undefined;
  readonly losslessEvents: number;
  readonly largestEventBytes: number;
  readonly largestProgressBytes: number;
}

/** How a plain reply that arrived compares with the one that the upstream meant to send. */
export interface ReplyComparison {
  /** As far as it came. */
  readonly isUnchanged: boolean;
  readonly isComplete: boolean;
}

export interface Call {
  readonly id: number;
  readonly seed: number;
  readonly tenant: Tenant;
  readonly user: string;
  readonly isolate: Isolate;
  /** It is sent in place of a token. */
  readonly apiKey?: ApiKey;
  readonly route: RouteName;
  readonly isStream: boolean;
  readonly client: ClientManner;
  readonly upstream: UpstreamManner;
  /** A job's idempotency key, and the earlier submission that this one repeats. */
  readonly key?: string;
  readonly original?: Call;
  readonly visits: Visit[];
  sentAtMs: number;
  answeredAtMs?: number;
  endedAtMs: number;
  /** `left` is the client's doing, and `overdue` its last resort. */
  ending?: "whole" | "broken" | "left" | "overdue";
  connectionError?: string;
  status?: number;
  code?: string;
  retryAfterMs?: number;
  retryAfterSeconds?: number;
  /** The tenant and call that a plain answer says it was made for. */
  mark?: string;
  stream?: StreamComparison;
  reply?: ReplyComparison;
  socket?: SocketEnd;
  stall?: Stall;
  jobId?: string;
  /** Whether its isolate admitted it without asking the object. Known only of a hot tenant's calls. */
  isLeased?: boolean;
}

export interface Job {
  readonly id: string;
  readonly call: Call;
  readonly acceptedAtMs: number;
  canceledAtMs?: number;
  /** As its owner last read it; `missing` for a 404. */
  status?: string;
  errorCode?: string;
  resultMark?: string;
  /** As the tenant's list had it after the last fault. */
  listedStatus?: string;
}

/** A tenant's limits as the gateway reports them, asked for and answered within the span. */
export interface Reading extends Span {
  /** What has been charged, and what holds take besides. */
  readonly requests: number;
  readonly heldRequests: number;
  readonly tokens: number;
  readonly heldTokens: number;
  readonly slotsHeld: number;
}

/** Some calls of one tenant, or none, between two moments at which it had none open. */
export interface Round {
  readonly tenant: Tenant;
  readonly calls: readonly Call[];
  readonly before: Reading;
  readonly after: Reading;
}

/** An amount that was asked for at `startMs`, and is known to hold from `endMs`, which may be never. */
export interface Setting extends Span {
  readonly amount: number;
}

export interface Edit extends Setting {
  readonly tenant: Tenant;
  readonly limit: "allowance" | "own-slots";
}

export interface Fault extends Span {
  readonly kind: "SIGKILL" | "changed policy" | "abort" | StorageFault;
  /** Absent where the whole process goes. */
  readonly target?: Target;
}

/** A tenant's attempt to read or cancel another's job. */
export interface Peek {
  readonly tenant: Tenant;
  readonly job: Job;
  readonly status: number;
}

/** What was still in use, of something that should have been idle. */
export interface Rest {
  readonly name: string;
  readonly inUse: number;
}

/** A top-up of a tenant's credit, which may count from the moment that it was first sent. */
export interface Payment {
  readonly tenant: Tenant;
  readonly nanos: number;
  readonly atMs: number;
}

/** One row of the gateway's ledger. */
export interface ChargeRow {
  readonly requestId: string;
  readonly tokens: number;
  readonly nanos: number;
  readonly basis: string;
}

/** What the gateway says of a paying tenant's money at the end of a run. */
export interface Books {
  readonly tenant: Tenant;
  readonly rows: readonly ChargeRow[];
  readonly creditNanos: number;
  readonly heldNanos: number;
  /** What each `spend` limit has lost, by its name. */
  readonly lostNanos: Readonly<Record<string, number>>;
  readonly lostTokens: number;
  /** The totals of the usage report. */
  readonly reported: { readonly tokens: number; readonly nanos: number };
}

export class RunRecord {
  readonly calls: Call[] = [];
  readonly jobs = new Map<string, Job>();
  readonly keys: ApiKey[] = [];
  readonly rounds: Round[] = [];
  readonly edits: Edit[] = [];
  readonly scales: Setting[] = [];
  readonly faults: Fault[] = [];
  readonly payments: Payment[] = [];
  readonly books: Books[] = [];
  readonly peeks: Peek[] = [];
  readonly rests: Rest[] = [];
  readonly queueLengths: number[] = [];
  /** Of a soak only: each isolate's memory at each rest, and whether a timer was pending at the end. */
  readonly liveBytes: Record<Isolate, number>[] = [];
  hasTimersLeft: boolean | undefined;

  /** The faults during `span` that hit the whole process, or one of `targets`. */
  faultsDuring(span: Span, ...targets: Target[]): Fault[] {
    return this.faults.filter(
      ({ startMs, endMs, target }) =>
        startMs <= span.endMs &&
        endMs >= span.startMs &&
        (!target || targets.some((it) => it.binding === target.binding && it.name === target.name)),
    );
  }
}

export const spanOf = (call: Call): Span => ({ startMs: call.sentAtMs, endMs: call.endedAtMs });

export const objectOf = ({ name }: Tenant): Target => ({ binding: "TENANT", name });

/** Whether its key may have been revoked before it ended. */
export const meetsRevocation = ({ apiKey, endedAtMs }: Call): boolean =>
  endedAtMs >= (apiKey?.revocation?.startMs ?? Infinity);

export const markOf = (call: Call): string => `${call.tenant.name}/${(call.original ?? call).id}`;

export const isFinal = (status: string | undefined): boolean =>
  ["completed", "failed", "canceled", "expired", "dead"].includes(status ?? "");
