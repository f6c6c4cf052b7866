import type { IntervalName } from "./intervals.ts";

/** The page that takes new batches. Its minutes are in no other page yet. */
export const OPEN_PAGE = 0;
/** Each interval numbers its pages in a range of its own, oldest first. */
export const PAGES_PER_INTERVAL = 1e12;
export const FIRST_PAGES: Readonly<Record<IntervalName, number>> = {
  minute: PAGES_PER_INTERVAL,
  hour: 2 * PAGES_PER_INTERVAL,
  day: 3 * PAGES_PER_INTERVAL,
};

/** Release 0.1 had a row for each period. Slot 0 was the open minute, and each interval had 100,000 more. */
export const CREATE_USAGE = `
  CREATE TABLE usage (
    slot INTEGER PRIMARY KEY,
    start_ms INTEGER NOT NULL,
    batch_ids TEXT NOT NULL,
    total TEXT NOT NULL,
    by_route TEXT NOT NULL,
    by_model TEXT NOT NULL,
    by_tool TEXT NOT NULL,
    by_user TEXT NOT NULL,
    by_key TEXT NOT NULL
  );`;
export const ADD_USAGE_BY_ALL = "ALTER TABLE usage ADD COLUMN by_all TEXT;";

const BREAKDOWN = ["route", "model", "tool", "user", "key", "all"]
  .map((it) => `'${it}', json(by_${it})`)
  .join(", ");

/**
 * A page holds the periods that start from `first_ms` to `last_ms`. `totals` has each one's start and
 * counts, and comes first to be read alone. `breakdowns` is in the same order. Only the open page has
 * `batch_ids`. Each row of `usage` becomes a page of one period.
 */
export const MOVE_USAGE_TO_PAGES = `
  CREATE TABLE usage_pages (
    page INTEGER PRIMARY KEY,
    first_ms INTEGER NOT NULL,
    last_ms INTEGER NOT NULL,
    batch_ids TEXT NOT NULL,
    totals TEXT NOT NULL,
    breakdowns TEXT NOT NULL
  );
  INSERT INTO usage_pages
    SELECT iif(slot = 0, ${OPEN_PAGE}, slot / 100000 * ${PAGES_PER_INTERVAL} + start_ms / 60000),
      start_ms, start_ms, '[]',
      iif(total = '[]', '[]', json_array(json_array(start_ms, total -> '$[0][1]'))),
      iif(total = '[]', '[]', json_array(json_object(${BREAKDOWN})))
    FROM usage;
  UPDATE usage_pages SET batch_ids = (
    SELECT json_group_array(value) FROM usage, json_each(usage.batch_ids)
    WHERE slot < 200000 AND start_ms >= (SELECT max(start_ms) FROM usage) - 60000
  ) WHERE page = ${OPEN_PAGE};
  DROP TABLE usage;`;
