import * as z from "zod/mini";

export const PAGE_SIZE_DEFAULT = 50;
export const PAGE_SIZE_MAX = 200;

const SIZE_RULE = `must be a whole number from 1 to ${PAGE_SIZE_MAX}`;
export const CURSOR_RULE = "must be the next_cursor of an earlier page";

export const pageSize = z.lazy(() =>
  z._default(
    z.coerce
      .number(SIZE_RULE)
      .check(z.int(SIZE_RULE), z.minimum(1, SIZE_RULE), z.maximum(PAGE_SIZE_MAX, SIZE_RULE)),
    PAGE_SIZE_DEFAULT,
  ),
);
export const numericCursor = z.lazy(() =>
  z.optional(z.coerce.number(CURSOR_RULE).check(z.int(CURSOR_RULE), z.minimum(0, CURSOR_RULE))),
);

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
