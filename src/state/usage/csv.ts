import type { Money } from "../../core/cost/exact-money.ts";

/** Text, a whole number or an amount of money. */
export type Cell = string | number | Money | undefined;

/** What a spreadsheet would take for a formula, also after white space or in full width. */
const FORMULA = /^(?:[\t\r\n]|\s*[=+\-@\uFF1D\uFF0B\uFF0D\uFF20])/;
/**
 * Where a formula would start inside a cell. A spreadsheet that divides at semicolons or tabs does
 * not see our quotes, as they are in the middle of one of its cells. A sign after a space, as in
 * "a; -b", is left alone, so that ordinary names do not change.
 */
const INNER_FORMULA = /(?<=[;\t\r\n])(?=[\s"]*[=@\uFF1D\uFF20]|"*[+\-\uFF0B\uFF0D])/g;
const NEEDS_QUOTES = /[",;\t\r\n]/;

function formatCell(cell: Cell = ""): string {
  if (typeof cell !== "string") return String(cell);
  const text = (FORMULA.test(cell) ? `'${cell}` : cell).replace(INNER_FORMULA, "'");
  return NEEDS_QUOTES.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** Formats rows by RFC 4180. Text that would run as a formula gets an apostrophe in front. */
export function formatCsv(rows: readonly (readonly Cell[])[]): string {
  return rows.map((row) => `${row.map((cell) => formatCell(cell)).join(",")}\r\n`).join("");
}
