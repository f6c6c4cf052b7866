import { STREAMS } from "../metrics/catalog.ts";
import { emptyFigures } from "../metrics/metric.ts";
import type { Level } from "./degradation.ts";

/** A stream's running totals, for the metrics and the log. Its lists are the figures of histograms. */
export interface StreamMeasures {
  conflated: number;
  unparsable: number;
  readonly eventBytes: number[];
  readonly lag: number[];
  readonly bufferWait: number[];
  bufferedBytes: number;
  bufferPeakBytes: number;
  level: Level;
  lastEventId?: string;
}

export function noMeasures(): StreamMeasures {
  return {
    conflated: 0,
    unparsable: 0,
    eventBytes: emptyFigures(STREAMS.eventBytes),
    lag: emptyFigures(STREAMS.lag),
    bufferWait: emptyFigures(STREAMS.bufferWait),
    bufferedBytes: 0,
    bufferPeakBytes: 0,
    level: 0,
  };
}
