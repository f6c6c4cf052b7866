import { STREAMS } from "../../core/metrics/catalog.ts";
import { sample, type Sample } from "../../core/metrics/metric.ts";
import type { StreamMeasures } from "../../core/streams/measures.ts";
import type { StreamReport } from "../../core/streams/pipeline.ts";
import { NAME_CHARS_MAX } from "../../lib/util/names.ts";
import { metrics } from "../../runtime/reporter.ts";
import type { OpenStream } from "../../state/tenant/open-streams.ts";
import type { Exchange } from "../request/exchange.ts";
import { logStreamOpen, logStreamProgress } from "./log-lines.ts";
import { recordOpen } from "./request.ts";

/** The client's end of a stream. */
interface Delivered {
  readonly sentBytes: number;
  readonly blockedMs?: number;
}

/** A relay's report. A WebSocket has no relay, and only counts its messages. */
type Totals = Pick<StreamReport, "eventsIn" | "eventsOut"> & Partial<StreamReport>;

/** Logs and counts one stream, from its opening to the end of its request. */
export class StreamMetrics {
  readonly #exchange: Exchange;
  readonly #route: readonly [string];
  readonly #channel: string;
  readonly #delivered: Delivered;
  readonly #openedAtMs = Date.now();
  #last: Totals | undefined;
  #loggedEvents = 0;

  constructor(exchange: Exchange, channel: OpenStream["kind"], delivered: Delivered) {
    this.#exchange = exchange;
    this.#route = [exchange.route?.name ?? ""];
    this.#channel = channel;
    this.#delivered = delivered;
    exchange.note({ channel });
    logStreamOpen(exchange, {
      channel,
      event_id: exchange.headers.get("last-event-id")?.slice(0, NAME_CHARS_MAX),
    });
    recordOpen(exchange, () => this.#gauges());
    exchange.defer(() => this.#end());
  }

  /** Takes the running totals. */
  update(report: Totals): void {
    const last = this.#last;
    if (this.#exchange.outcome !== undefined || report.eventsIn < (last?.eventsIn ?? 0)) return;
    this.#last = report;
    for (const name of ["eventsIn", "eventsOut", "oversized"] as const)
      metrics.add(STREAMS[name], this.#route, (report[name] ?? 0) - (last?.[name] ?? 0));
    if (report.measures) this.#count(report.measures, last?.measures);
  }

  /** The same, of a stream that goes on. */
  progress(report: Totals): void {
    this.update(report);
    const skipped = report.eventsIn - this.#loggedEvents;
    if (skipped <= 0 || this.#exchange.outcome !== undefined) return;
    if (logStreamProgress(this.#exchange, { channel: this.#channel, ...this.#totals(), skipped }))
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

  #totals(): Record<string, unknown> {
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
    this.#exchange.note({
      ...this.#totals(),
      events_conflated: last?.measures?.conflated,
      oversized_progress: last?.oversized || undefined,
      degradation: last?.degradation || undefined,
      blocked_ms: blockedMs,
      lag_ms: last?.lagMsMax,
    });
    metrics.add(STREAMS.endings, [...this.#route, this.#exchange.outcome ?? ""]);
    metrics.observe(STREAMS.seconds, this.#route, (Date.now() - this.#openedAtMs) / 1000);
    if (blockedMs !== undefined) metrics.observe(STREAMS.blocked, this.#route, blockedMs / 1000);
    if (last?.measures)
      metrics.observe(STREAMS.bufferPeak, this.#route, last.measures.bufferPeakBytes);
  }
}
