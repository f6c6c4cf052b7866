import uPlot from "uplot";
import type { Usage } from "../api/types.ts";
import { formatNumber } from "../format.ts";
import { RANGES, type Range } from "./ranges.ts";

const WHOLE_STEPS = Array.from({ length: 12 }, (_, power) =>
  [1, 2, 5].map((digit) => digit * 10 ** power),
).flat();

/** Times in ms, all requests, and the admitted, which are drawn over them. The rest shows as refused. */
export type Columns = [times: number[], requests: number[], admitted: number[]];

/** One point for every interval, as the API leaves the quiet ones out. */
export function columnsOf({ from, rows }: Usage, range: Range): Columns {
  const { stepMs, steps } = RANGES[range];
  const byTime = new Map(rows.map((row) => [Date.parse(row.time), row]));
  const times = Array.from({ length: steps }, (_, step) => Date.parse(from) + step * stepMs);
  return [
    times,
    times.map((ms) => byTime.get(ms)?.requests ?? 0),
    times.map((ms) => byTime.get(ms)?.admitted ?? 0),
  ];
}

export function formatTime(ms: number, range: Range): string {
  // The API's days are UTC's.
  const style: Intl.DateTimeFormatOptions =
    range === "month"
      ? { month: "short", day: "numeric", timeZone: "UTC" }
      : { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  return new Date(ms).toLocaleString("en", style);
}

/** Stacked bars. Colours are read at each draw, so that they follow the colour scheme. */
export function createPlot(
  box: HTMLElement,
  range: Range,
  onPoint: (index: number | undefined) => void,
): uPlot {
  const colour = (name: string) => (): string => getComputedStyle(box).getPropertyValue(name);
  const { stepMs } = RANGES[range];
  const bars = {
    paths: uPlot.paths.bars?.({ size: [0.72, 40] }),
    width: 0,
    points: { show: false },
  };
  const axis = {
    stroke: colour("--muted"),
    font: `12px ${getComputedStyle(box).fontFamily}`,
    ticks: { show: false },
  };
  const options: uPlot.Options = {
    width: box.clientWidth,
    height: box.clientHeight,
    padding: [8, 16, 0, 0],
    legend: { show: false },
    cursor: { y: false, points: { show: false }, drag: { x: false } },
    scales: {
      x: { time: false, range: (_, min, max) => [min - stepMs / 2, max + stepMs / 2] },
      y: { range: (_, _min, max) => [0, Math.max(1, max) * 1.05] },
    },
    series: [{}, { ...bars, fill: colour("--chart-bad") }, { ...bars, fill: colour("--chart") }],
    axes: [
      {
        ...axis,
        size: 28,
        space: 64,
        grid: { show: false },
        incrs: [1, 2, 3, 5, 6, 10, 15, 30].map((steps) => steps * stepMs),
        values: (_, times) => times.map((ms) => formatTime(ms, range)),
      },
      {
        ...axis,
        grid: { stroke: colour("--line"), width: 1 },
        incrs: WHOLE_STEPS,
        values: (_, counts) => counts.map(formatNumber),
      },
    ],
    hooks: { setCursor: [({ cursor }) => onPoint(cursor.idx ?? undefined)] },
  };
  return new uPlot(options, [[], [], []], box);
}
