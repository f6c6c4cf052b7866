import type { Shed } from "../capacity/terms.ts";
import type { StreamFormat } from "../http/head.ts";
import type { JobCount } from "../jobs/job.ts";
import type { Admitted, Refused } from "../limits/ledger.ts";
import type { CountMeter, Reading } from "../limits/limit.ts";
import type { Amounts } from "../limits/settlement.ts";
import type { Facts, Who } from "../policy/facts.ts";
import type { ProtocolName, StreamContext } from "../protocols/protocol.ts";
import type { StreamOptions } from "../streams/options.ts";
import type { StreamReport } from "../streams/pipeline.ts";

export interface RelaySpec {
  readonly protocol: ProtocolName;
  readonly format: StreamFormat;
  readonly options: StreamOptions;
  readonly context: StreamContext;
}

/** What a request has learnt from its upstream that bears on the tenant's next ones. */
export interface UpstreamNews {
  readonly shed?: Shed;
  readonly refillFactor: number;
}

/** A request's hold on its slots. The runtime disposes it when the request ends, however it ends. */
export interface PermitRpc {
  /** Gives one kind of slot back early. */
  release(meter: CountMeter): void;
  /** Takes the upstream's body and returns it conflated, in frames. */
  relay(body: ReadableStream<Uint8Array>, spec: RelaySpec): ReadableStream<Uint8Array>;
  /** A call refills the object's CPU allowance, and stream bytes do not. */
  renew(news?: UpstreamNews): void;
  /** Ends the relay early, and says what it had seen. */
  stopRelay(): StreamReport | undefined;
  /** Ends the request, at what it used. A permit that is disposed unsettled keeps its reservation. */
  settle(used: Amounts, news?: UpstreamNews): void;
}

export interface Granted<Permit> extends Pick<
  Admitted,
  "kind" | "readings" | "delayMs" | "shadowed"
> {
  /** Absent when nothing is held, as an open permit keeps the object billed. */
  readonly permit?: Permit;
  /** For a submission: the `jobs` limits, which the Jobs object counts. */
  readonly jobCounts?: readonly JobCount[];
}

export interface LimitState extends Reading {
  /** For the `jobs` meter, whose `remaining` only the Jobs object knows. */
  readonly jobCountKey?: string;
  readonly algorithm?: string;
  readonly burst?: number;
  readonly per: readonly string[];
  readonly when: Readonly<Record<string, readonly string[] | undefined>>;
}

export interface TenantRpc<Permit = PermitRpc> {
  acquire(facts: Facts): Granted<Permit> | Refused | Shed;
  /** For a stream that turns up without a permit: takes stream slots only, and always gives a permit. */
  acquireStream(facts: Facts): Granted<Permit> | Refused;
  /** Takes one request from the limit on the gateway's own routes. */
  enterOwnRoute(): Refused | undefined;
  readLimits(who: Who): LimitState[];
  /** The limits that now stand behind a job's count keys. */
  jobCounts(who: Who, keys: readonly string[]): JobCount[];
}

/** An interface as its caller sees it. */
export type Remote<Interface> = {
  [Name in keyof Interface]: Interface[Name] extends (...args: infer Args) => infer Result
    ? (...args: Args) => Promise<Awaited<Result>>
    : never;
};

export type PermitStub = Remote<PermitRpc> & Disposable;
export type TenantStub = Remote<TenantRpc<PermitStub>>;
