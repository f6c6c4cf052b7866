import { markdownTable } from "../bench/table.ts";
import { meetsTarget, type Figure, type Result } from "./scenario.ts";

function valueOf(figure: Figure | undefined): string {
  if (!figure) return "";
  const { value, decimals } = figure;
  const digits = { minimumFractionDigits: decimals, maximumFractionDigits: decimals };
  const shown = value === Infinity ? "not in the run" : value.toLocaleString("en-US", digits);
  return meetsTarget(figure) ? shown : `${shown} (missed)`;
}

function targetOf({ min, max }: Figure): string {
  if (min === undefined) return max === undefined ? "" : `at most ${max}`;
  return max === undefined ? `at least ${min}` : `${min} to ${max}`;
}

export function drawTable(scheduler: Result, fifo: Result): string {
  return markdownTable(
    ["Measure", "Target", "Sluicegate", "Plain FIFO"],
    scheduler.figures.map((figure, row) => [
      figure.name,
      targetOf(figure),
      valueOf(figure),
      valueOf(fifo.figures[row]),
    ]),
  );
}
