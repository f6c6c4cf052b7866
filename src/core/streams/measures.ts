import { STREAMS } from "../metrics/catalog.ts";
import { emptyFigures } from "../metrics/metric.ts";
import type { Level } from "./degradation.ts";

/** A stream's running totals, for the metrics and the log. Its lists are the figures of histograms. */
export class StreamMeasures {
  conflated = 0;
  unparsable = 0;
  readonly eventBytes = emptyFigures(STREAMS.eventBytes);
  readonly lag = emptyFigures(STREAMS.lag);
  readonly bufferWait = emptyFigures(STREAMS.bufferWait);
  bufferedBytes = 0;
  bufferPeakBytes = 0;
  level: Level = 0;
  declare lastEventId?: string;
}
