import { STREAMS } from "../../core/metrics/catalog.ts";
import { sample, type Sample } from "../../core/metrics/metric.ts";
import type { StreamMeasures } from "../../core/streams/measures.ts";
import type { StreamReport } from "../../core/streams/pipeline.ts";
import { log, type RequestLogFields } from "../../lib/util/log.ts";
import { NAME_CHARS_MAX } from "../../lib/util/names.ts";
import { metrics } from "../../runtime/reporter.ts";
import type { OpenStream } from "../../state/tenant/open-streams.ts";
import type { Reply } from "../request/reply.ts";
import type { Scope } from "../request/scope.ts";
import { identityOf, isSampled } from "./log-lines.ts";
import { recordOpen } from "./request.ts";
import type { Telemetry } from "./telemetry.ts";

/** The client's end of a stream. */
interface Delivered {
  readonly sentBytes: number;
  readonly blockedMs?: number;
}

/** A relay's report. A WebSocket has no relay, and only counts its messages. */
type Totals = Pick<StreamReport, "eventsIn" | "eventsOut"> & Partial<StreamReport>;

/** Logs and counts one stream, from its opening to the end of its request. */
export class StreamMetrics {
  readonly #telemetry: Telemetry;
  readonly #scope: Scope;
  readonly #route: readonly [string];
  readonly #channel: string;
  readonly #delivered: Delivered;
  readonly #openedAtMs = Date.now();
  #last: Totals | undefined;
  #loggedEvents = 0;

  constructor(
    telemetry: Telemetry,
    { scope, head }: Reply,
    channel: OpenStream["kind"],
    delivered: Delivered,
  ) {
    this.#telemetry = telemetry;
    this.#scope = scope;
    this.#route = [scope.notes.route?.name ?? ""];
    this.#channel = channel;
    this.#delivered = delivered;
    scope.note({ isStream: true });
    scope.addToLog({ channel });
    const eventId = head.headers.get("last-event-id")?.slice(0, NAME_CHARS_MAX);
    log("stream_open", { ...identityOf(scope), channel, event_id: eventId });
    recordOpen(telemetry, scope, () => this.#gauges());
    scope.defer(() => this.#end());
  }

  /** Takes the running totals. */
  update(report: Totals): void {
    const last = this.#last;
    if (this.#scope.outcome !== undefined || report.eventsIn < (last?.eventsIn ?? 0)) return;
    this.#last = report;
    for (const name of ["eventsIn", "eventsOut", "oversized"] as const)
      metrics.add(STREAMS[name], this.#route, (report[name] ?? 0) - (last?.[name] ?? 0));
    if (report.measures) this.#count(report.measures, last?.measures);
  }

  /** Takes the running totals of a stream that goes on, and logs them. */
  progress(report: Totals): void {
    this.update(report);
    const skipped = report.eventsIn - this.#loggedEvents;
    if (skipped <= 0 || this.#scope.outcome !== undefined) return;
    if (!isSampled(this.#telemetry, "progress", this.#scope)) return;
    log("stream_progress", {
      ...identityOf(this.#scope),
      channel: this.#channel,
      ...this.#totals(),
      skipped,
    });
    this.#loggedEvents = report.eventsIn;
  }

  #count(now: StreamMeasures, before: StreamMeasures | undefined): void {
    for (const name of ["conflated", "unparsable"] as const)
      metrics.add(STREAMS[name], this.#route, now[name] - (before?.[name] ?? 0));
    for (const name of ["eventBytes", "lag", "bufferWait"] as const) {
      const growth = now[name].map((figure, at) => Math.max(0, figure - (before?.[name][at] ?? 0)));
      metrics.addAll(STREAMS[name], this.#route, growth);
    }
  }

  #gauges(): Sample[] {
    const [route] = this.#route;
    const { level = 0, bufferedBytes = 0 } = this.#last?.measures ?? {};
    return [
      sample(STREAMS.open, [route, this.#channel], 1),
      sample(STREAMS.buffered, [route], bufferedBytes),
      ...(level > 0 ? [sample(STREAMS.degraded, [route, String(level)], 1)] : []),
    ];
  }

  #totals(): RequestLogFields {
    const last = this.#last;
    return {
      event_id: last?.measures?.lastEventId,
      events_in: last?.eventsIn,
      events_out: last?.eventsOut,
      bytes: this.#delivered.sentBytes,
    };
  }

  #end(): void {
    const last = this.#last;
    const { blockedMs } = this.#delivered;
    this.#scope.addToLog({
      ...this.#totals(),
      events_conflated: last?.measures?.conflated,
      oversized_progress: last?.oversized || undefined,
      degradation: last?.degradation || undefined,
      blocked_ms: blockedMs,
      lag_ms: last?.lagMsMax,
    });
    metrics.add(STREAMS.endings, [...this.#route, this.#scope.outcome ?? ""]);
    metrics.observe(STREAMS.seconds, this.#route, (Date.now() - this.#openedAtMs) / 1000);
    if (blockedMs !== undefined) metrics.observe(STREAMS.blocked, this.#route, blockedMs / 1000);
    if (last?.measures)
      metrics.observe(STREAMS.bufferPeak, this.#route, last.measures.bufferPeakBytes);
  }
}
