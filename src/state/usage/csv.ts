export type Cell = string | number | undefined;

/** What a spreadsheet would take for a formula, also after white space or in full width. */
const FORMULA = /^(?:[\t\r\n]|\s*[=+\-@＝＋－＠])/;
/** The characters for which a cell is quoted. Some spreadsheets also divide at a semicolon or a tab. */
const NEEDS_QUOTES = /[",;\t\r\n]/;
const DECIMALS_MAX = 9;

/** Formats numbers without an exponent, which `String` would give a small amount of money. */
function formatNumber(value: number): string {
  const text = String(value);
  return text.includes("e-") ? value.toFixed(DECIMALS_MAX) : text;
}

function formatCell(cell: Cell = ""): string {
  if (typeof cell === "number") return formatNumber(cell);
  const text = FORMULA.test(cell) ? `'${cell}` : cell;
  return NEEDS_QUOTES.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** Formats rows by RFC 4180. Text that would run as a formula gets an apostrophe in front. */
export function formatCsv(rows: readonly (readonly Cell[])[]): string {
  return rows.map((row) => `${row.map((cell) => formatCell(cell)).join(",")}\r\n`).join("");
}
