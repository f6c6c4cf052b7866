import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Usage } from "../api/types.ts";
import { formatNumber } from "../format.ts";
import { RANGES, type Range } from "./ranges.ts";

const GRID_LINES_MAX = 6;
const TIME_LABELS = 4;
/** The share of its interval that a bar covers. */
const BAR_SHARE = 0.72;

interface Point {
  time: string;
  requests: number;
  admitted: number;
}

function formatTime(ms: number, range: Range): string {
  // The API's days are UTC's.
  const style: Intl.DateTimeFormatOptions =
    range === "month"
      ? { month: "short", day: "numeric", timeZone: "UTC" }
      : { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  return new Date(ms).toLocaleString("en", style);
}

/** One point for every interval, as the API leaves the quiet ones out. */
function pointsOf({ from, rows }: Usage, range: Range): Point[] {
  const { stepMs, steps } = RANGES[range];
  const byTime = new Map(rows.map((row) => [Date.parse(row.time), row]));
  return Array.from({ length: steps }, (_, step) => {
    const ms = Date.parse(from) + step * stepMs;
    const { requests = 0, admitted = 0 } = byTime.get(ms) ?? {};
    return { time: formatTime(ms, range), requests, admitted };
  });
}

/** Round counts from 0 up to `top`, in steps of 1, 2 or 5 times a power of ten. */
function gridOf(top: number): number[] {
  const stepMin = Math.max(1, top / GRID_LINES_MAX);
  const power = 10 ** Math.floor(Math.log10(stepMin));
  const step = power * ([1, 2, 5].find((digit) => digit * power >= stepMin) ?? 10);
  return Array.from({ length: Math.floor(top / step) + 1 }, (_, line) => line * step);
}

function describePoint({ time, requests, admitted }: Point): string {
  return `${time}: ${formatNumber(admitted)} admitted, ${formatNumber(requests - admitted)} refused`;
}

const percent = (share: number): string => `${share * 100}%`;

/** Stacked bars, laid out in percentages so that they follow the card's size. */
export function Chart({ usage, range }: { usage: Usage; range: Range }): JSX.Element {
  const [pointed, setPointed] = useState(-1);
  const points = pointsOf(usage, range);
  const top = Math.max(1, ...points.map(({ requests }) => requests));
  const x = (position: number): string => percent(position / points.length);
  const y = (count: number): string => percent(1 - count / top);
  const labelEvery = Math.ceil(points.length / TIME_LABELS);
  const bar = (index: number, count: number, tone: string): JSX.Element => (
    <rect
      class={tone}
      x={x(index + (1 - BAR_SHARE) / 2)}
      y={y(count)}
      width={x(BAR_SHARE)}
      height={percent(count / top)}
    />
  );

  const label = `Admitted against refused requests, by ${RANGES[range].interval}`;
  const described = points.at(pointed);
  return (
    <figure>
      <div class="chart" role="img" aria-label={label} onMouseLeave={() => setPointed(-1)}>
        <svg>
          {gridOf(top).map((count) => (
            <g key={count}>
              <line x2="100%" y1={y(count)} y2={y(count)} />
              <text x="-6" y={y(count)} dy="4" text-anchor="end">
                {formatNumber(count)}
              </text>
            </g>
          ))}
          {points.map(({ time, requests, admitted }, index) => (
            <g key={index} onMouseEnter={() => setPointed(index)}>
              <rect class="interval" x={x(index)} width={x(1)} height="100%" />
              {bar(index, requests, "bad")}
              {bar(index, admitted, "accent")}
              {index % labelEvery === 1 && (
                <text x={x(index + 0.5)} y="100%" dy="16" text-anchor="middle">
                  {time}
                </text>
              )}
            </g>
          ))}
        </svg>
      </div>
      <figcaption>
        <small>{label}</small>
        <small>{described && describePoint(described)}</small>
      </figcaption>
    </figure>
  );
}
