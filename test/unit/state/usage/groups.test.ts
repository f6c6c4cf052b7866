import fc from "fast-check";
import { expect, test } from "vitest";
import { countsOf, REFUSAL_NAMES_MAX, sumCounts } from "../../../../src/state/usage/counts.ts";
import { GROUPS_MAX, mergeGroups } from "../../../../src/state/usage/groups.ts";
import { viewCounts } from "../../../../src/state/usage/view.ts";

const served = (more) => countsOf({ isRequest: true, isSuccess: true, ...more });
const refused = (refusedBy) => countsOf({ isRequest: true, isSuccess: false, refusedBy });
const numbered = (count, make) => Array.from({ length: count }, (_, at) => make(at));

test("a job's attempt adds its cost and result, and is neither a request nor a refusal", () => {
  const attempts = [
    countsOf({ isRequest: false, isSuccess: false, refusedBy: "rate" }),
    countsOf({ isRequest: false, isSuccess: false, tokens: 5, spend: 1e9 }),
    countsOf({ isRequest: false, isSuccess: true, tokens: 7, spend: 2e9 }),
  ];
  const { spend, cost_per_success: each, ...counts } = viewCounts(sumCounts(attempts));
  expect({ ...counts, spend: Number(spend), cost_per_success: Number(each) }).toEqual({
    requests: 0,
    admitted: 0,
    refused: 0,
    refusals: {},
    successes: 1,
    tokens: 12,
    spend: 3,
    cost_per_success: 3,
  });
});

test("refusals under names beyond the bound are counted as other", () => {
  const { refusals } = sumCounts(numbered(REFUSAL_NAMES_MAX + 3, (at) => refused(`limit-${at}`)));
  expect(refusals).toHaveLength(REFUSAL_NAMES_MAX + 1);
  expect(refusals.at(-1)).toEqual(["other", 3]);
});

test("a refusal's name is never taken for a property", () => {
  const { refusals } = viewCounts(
    sumCounts(["__proto__", "constructor", "__proto__"].map(refused)),
  );
  expect(JSON.stringify(refusals)).toBe('{"__proto__":2,"constructor":1}');
});

test("the heaviest groups keep their names, and one more than the bound opens other", () => {
  const groups = numbered(GROUPS_MAX, (at) => [`user-${at}`, served({ spend: at + 1 })]);
  expect(new Map(mergeGroups(groups)).has("other")).toBe(false);

  const merged = new Map(
    mergeGroups([...groups, ["late", served({ spend: 1000 })], ["", served()]]),
  );
  expect(merged.size).toBe(GROUPS_MAX + 2);
  expect([merged.get("late").spend, merged.get("other").spend, merged.get("").requests]).toEqual([
    1000, 1, 1,
  ]);
});

test("merging in any steps keeps the sum and the bound, and changes none of its input", () => {
  const name = fc.oneof(fc.nat(200).map(String), fc.constantFrom("", "other", "__proto__"));
  const group = fc.tuple(
    name,
    fc.nat(1000).map((tokens) => served({ tokens })),
  );
  const total = (groups) => sumCounts(groups.map(([, counts]) => counts));
  fc.assert(
    fc.property(fc.array(fc.array(group, { size: "medium" })), (steps) => {
      const expected = total(steps.flat());
      const merged = steps.reduce((sum, step) => mergeGroups([...sum, ...step]), []);
      expect(total(merged)).toEqual(expected);
      expect(total(steps.flat())).toEqual(expected);
      expect(merged.length).toBeLessThanOrEqual(GROUPS_MAX + 2);
    }),
  );
});
