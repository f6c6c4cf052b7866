import { expect, test } from "vitest";
import { keptSpan } from "../../../../src/state/usage/intervals.ts";

test.each([
  [undefined, undefined, "2027-04-01", "2028-04-01"],
  ["2028-01-31", "2028-02-01", "2028-01-01", "2028-02-01"],
  ["2028-02-29", "2028-03-01T00:00:01Z", "2028-02-01", "2028-04-01"],
  ["0001-01-01", "9999-01-01", "2027-03-01", "2028-04-01"],
])("the months from %s to %s are those from %s to %s", (from, to, first, end) => {
  const asked = { fromMs: from && Date.parse(from), toMs: to && Date.parse(to) };
  expect(keptSpan("month", asked, Date.parse("2028-03-31"))).toEqual({
    fromMs: Date.parse(first),
    toMs: Date.parse(end),
  });
});
