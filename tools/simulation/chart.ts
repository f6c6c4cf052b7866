import type { Result, Scenario } from "./scenario.ts";

const WIDTH = 720;
const HEIGHT = 300;
const PLOT = { left: 64, right: 700, top: 64, bottom: 252 };
const TICKS_MAX = 6;
// Middle tones on no background, so that a chart reads on a light page and on a dark one.
const INK = "#7a828c";
const SCHEDULER_STROKE = 'stroke="#2f86eb" stroke-width="2.5"';
const FIFO_STROKE = 'stroke="#d9730d" stroke-width="2" stroke-dasharray="6 4"';

interface Axis {
  readonly ticks: number[];
  place(value: number): number;
}

/** From zero to a round number at or above the largest value. */
function axisOver(values: readonly number[], fromPx: number, toPx: number): Axis {
  const largest = Math.max(1, ...values);
  const unit = 10 ** Math.floor(Math.log10(largest / TICKS_MAX));
  const step = unit * ([1, 2, 5].find((times) => times * unit * TICKS_MAX >= largest) ?? 10);
  const steps = Math.ceil(largest / step);
  return {
    ticks: Array.from({ length: steps + 1 }, (_, index) => index * step),
    place: (value) => Math.round(fromPx + ((toPx - fromPx) * value) / (steps * step)),
  };
}

function text(x: number, y: number, anchor: string, content: string | number): string {
  const words = content.toLocaleString("en-US");
  return `<text x="${x}" y="${y}" text-anchor="${anchor}">${words}</text>`;
}

function line(points: Result["curve"], stroke: string): string {
  return `<polyline points="${points.join(" ")}" fill="none" stroke-linejoin="round" ${stroke}/>`;
}

function rule(fromX: number, toX: number, y: number, stroke: string): string {
  return `<path d="M${fromX} ${y}H${toX}" ${stroke}/>`;
}

export function drawChart({ title, axes }: Scenario, scheduler: Result, fifo: Result): string {
  const points = [...scheduler.curve, ...fifo.curve];
  const [xs, ys] = [points.map(([x]) => x), points.map(([, y]) => y)];
  const across = axisOver(xs, PLOT.left, PLOT.right);
  const up = axisOver(ys, PLOT.bottom, PLOT.top);
  const placed = ({ curve }: Result): Result["curve"] =>
    curve.map(([x, y]) => [across.place(x), up.place(y)]);

  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${HEIGHT}" viewBox="0 0 ${WIDTH} ${HEIGHT}" role="img" font-family="sans-serif" font-size="13" fill="${INK}">`,
    `<title>${title}</title>`,
    `<g font-size="15" font-weight="bold">${text(12, 20, "start", title)}</g>`,
    text(12, 46, "start", axes.y),
    rule(470, 498, 42, SCHEDULER_STROKE),
    text(504, 46, "start", "Sluicegate"),
    rule(596, 624, 42, FIFO_STROKE),
    text(630, 46, "start", "plain FIFO"),
    ...up.ticks.flatMap((tick) => [
      rule(PLOT.left, PLOT.right, up.place(tick), `stroke="${INK}" stroke-opacity="0.3"`),
      text(PLOT.left - 8, up.place(tick) + 4, "end", tick),
    ]),
    ...across.ticks.map((tick) => text(across.place(tick), PLOT.bottom + 18, "middle", tick)),
    text((PLOT.left + PLOT.right) / 2, HEIGHT - 10, "middle", axes.x),
    line(placed(fifo), FIFO_STROKE),
    line(placed(scheduler), SCHEDULER_STROKE),
    "</svg>\n",
  ].join("\n");
}
