import type { Client } from "../api/client.ts";
import { withQuery } from "../api/paths.ts";

const JSON_PAGE_ROWS = "200";
/** How long the browser gets to start saving a file. */
const SAVE_MS = 60_000;

/** A page's text around its rows. Nothing is parsed and written again, so money keeps every digit. */
interface Page {
  readonly head: string;
  readonly rows: string;
  readonly cursor: string | undefined;
}

function cut(text: string, headEnd: string, rowsEndAt?: number): Omit<Page, "cursor"> {
  const at = text.indexOf(headEnd) + headEnd.length;
  return { head: text.slice(0, at), rows: text.slice(at, rowsEndAt) };
}

const FORMATS = {
  csv: {
    type: "text/csv",
    limit: undefined,
    between: "",
    end: "",
    read: (text: string, headers: Headers): Page => ({
      ...cut(text, "\r\n"),
      cursor: headers.get("sluice-next-cursor") ?? undefined,
    }),
  },
  json: {
    type: "application/json",
    limit: JSON_PAGE_ROWS,
    between: ",",
    end: "]}",
    read: (text: string): Page => ({
      ...cut(text, '"rows":[', text.lastIndexOf("]")),
      cursor: (JSON.parse(text) as { next_cursor?: string }).next_cursor,
    }),
  },
};

export type Format = keyof typeof FORMATS;

function save(file: Blob, download: string): void {
  const href = URL.createObjectURL(file);
  Object.assign(document.createElement("a"), { href, download }).click();
  setTimeout(() => URL.revokeObjectURL(href), SAVE_MS);
}

/**
 * Saves all pages of a report as one file, and says so in a sentence. If a page fails, it saves
 * nothing, as part of a report would pass for the whole.
 */
export async function download(
  client: Client,
  path: string,
  name: string,
  format: Format,
): Promise<string> {
  const { type, limit, between, end, read } = FORMATS[format];
  const parts: Blob[] = [];
  let cursor: string | undefined;
  do {
    const response = await client.send("GET", withQuery(path, { format, limit, cursor }));
    const page = read(await response.text(), response.headers);
    if (page.rows) parts.push(new Blob([parts.length === 0 ? page.head : between, page.rows]));
    cursor = page.cursor;
  } while (cursor);
  if (parts.length === 0) throw new Error("There are no rows to download.");
  const fileName = `${name}.${format}`;
  save(new Blob([...parts, end], { type }), fileName);
  return `Downloaded ${fileName}.`;
}
