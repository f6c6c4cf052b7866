import type { JSX } from "preact";
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import type uPlot from "uplot";
import type { Usage } from "../api/types.ts";
import { formatNumber } from "../format.ts";
import { columnsOf, createPlot, formatTime, type Columns } from "./plot.ts";
import { RANGES, type Range } from "./ranges.ts";

function describePoint(columns: Columns, index: number, range: Range): string {
  const [ms = 0, requests = 0, admitted = 0] = columns.map((column) => column.at(index));
  const counts = `${formatNumber(admitted)} admitted, ${formatNumber(requests - admitted)} refused`;
  return `${formatTime(ms, range)}: ${counts}`;
}

export function Chart({ usage, range }: { usage: Usage; range: Range }): JSX.Element {
  const box = useRef<HTMLDivElement>(null);
  const [plot, setPlot] = useState<uPlot>();
  const [pointed, setPointed] = useState<number>();
  const columns = useMemo(() => columnsOf(usage, range), [usage, range]);

  useEffect(() => {
    const element = box.current;
    if (!element) return;
    const created = createPlot(element, range, setPointed);
    const redraw = (): void =>
      created.setSize({ width: element.clientWidth, height: element.clientHeight });
    const resizes = new ResizeObserver(redraw);
    const scheme = matchMedia("(prefers-color-scheme: dark)");
    resizes.observe(element);
    scheme.addEventListener("change", redraw);
    setPlot(created);
    return () => {
      resizes.disconnect();
      scheme.removeEventListener("change", redraw);
      created.destroy();
    };
  }, [range]);
  useEffect(() => plot?.setData(columns), [plot, columns]);

  const label = `Admitted against refused requests, by ${RANGES[range].interval}`;
  return (
    <figure>
      <div ref={box} class="chart" role="img" aria-label={label} />
      <figcaption>
        <small>{label}</small>
        <small>{describePoint(columns, pointed ?? -1, range)}</small>
      </figcaption>
    </figure>
  );
}
