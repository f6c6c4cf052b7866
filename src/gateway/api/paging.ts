import * as z from "zod";

export const PAGE_SIZE_DEFAULT = 50;
export const PAGE_SIZE_MAX = 200;

const SIZE_RULE = `must be a whole number from 1 to ${PAGE_SIZE_MAX}`;
export const CURSOR_RULE = "must be the next_cursor of an earlier page";

export const pageSize = z.coerce
  .number(SIZE_RULE)
  .int(SIZE_RULE)
  .min(1, SIZE_RULE)
  .max(PAGE_SIZE_MAX, SIZE_RULE)
  .default(PAGE_SIZE_DEFAULT);
export const numericCursor = z.coerce
  .number(CURSOR_RULE)
  .int(CURSOR_RULE)
  .min(0, CURSOR_RULE)
  .optional();

/** `items` are one more than `size` if there is a further page. */
export function page<Item>(
  items: readonly Item[],
  size: number,
  cursorOf: (item: Item) => string | number,
): { items: Item[]; next_cursor: string | undefined } {
  const last = items.length > size ? items[size - 1] : undefined;
  return {
    items: items.slice(0, size),
    next_cursor: last === undefined ? undefined : String(cursorOf(last)),
  };
}
