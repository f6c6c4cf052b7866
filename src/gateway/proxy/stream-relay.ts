import type { StreamFailure } from "../../core/streams/failure.ts";
import type { StreamReport } from "../../core/streams/pipeline.ts";

export type Ending = StreamFailure | "ok" | "client_left";

export interface Relayed {
  readonly ending: Ending;
  readonly report?: StreamReport;
}

/** What brings a stream's events from the upstream to its writer: the Worker, or the tenant's object. */
export interface StreamRelay {
  /** Relays the stream to its end. Rejects if the relay is lost. */
  run(): Promise<Relayed>;
  /** Keeps the relay going, and returns its report so far. Rejects if it is lost. */
  renew(): Promise<StreamReport | undefined>;
  /** Sends no more, and returns its last report. */
  stop(): Promise<StreamReport | undefined>;
}

/** How a stream ended whose relay has reported. */
export function relayedAs(report: StreamReport, isUpstreamBroken: boolean): Relayed {
  return { ending: report.failure ?? (isUpstreamBroken ? "upstream_broken" : "ok"), report };
}
