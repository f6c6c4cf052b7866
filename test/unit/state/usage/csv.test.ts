import { expect, test } from "vitest";
import { Money } from "../../../../src/core/cost/exact-money.ts";
import { formatCsv } from "../../../../src/state/usage/csv.ts";

test("rows end in CRLF, and an absent cell is empty", () => {
  expect(
    formatCsv([
      ["a", "b"],
      [undefined, 0],
    ]),
  ).toBe("a,b\r\n,0\r\n");
});

test.each([
  ["a,b", '"a,b"'],
  ['say "hi"', '"say ""hi"""'],
  ["two\r\nlines", '"two\r\nlines"'],
  ["a;b", '"a;b"'],
  ["a;=1;", `"a;'=1;"`],
  ['a;"=1', `"a;'""=1"`],
  ["a\t+1\n@b", `"a\t'+1\n'@b"`],
  ["=SUM(A1)", "'=SUM(A1)"],
  ["+1", "'+1"],
  ["-1", "'-1"],
  ["@name", "'@name"],
  [" =1", "' =1"],
  ["＝1", "'＝1"],
  ["\tx", '"\'\tx"'],
  ['=A1,"x"', '"\'=A1,""x"""'],
  ["ann@example.com", "ann@example.com"],
])("%j is written as %j", (cell, written) => {
  expect(formatCsv([[cell]])).toBe(`${written}\r\n`);
});

test.each([
  [0n, "0"],
  [1n, "0.000000001"],
  [100_000_000_000n, "100"],
  [3_999_999_100_000_000n, "3999999.1"],
  [123_456_789_012_345_678_901n, "123456789012.345678901"],
])("%s nanos are written as %s", (nanos, written) => {
  expect(formatCsv([[new Money(nanos)]])).toBe(`${written}\r\n`);
});
