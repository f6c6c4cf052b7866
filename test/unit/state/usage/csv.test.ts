import { expect, test } from "vitest";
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
  ["a;=1", '"a;=1"'],
  ["=SUM(A1)", "'=SUM(A1)"],
  ["+1", "'+1"],
  ["-1", "'-1"],
  ["@name", "'@name"],
  [" =1", "' =1"],
  ["＝1", "'＝1"],
  ["\tx", '"\'\tx"'],
  ['=A1,"x"', '"\'=A1,""x"""'],
  ["ann@example.com", "ann@example.com"],
  [1e-9, "0.000000001"],
  [3_999_999.1, "3999999.1"],
])("%j is written as %j", (cell, written) => {
  expect(formatCsv([[cell]])).toBe(`${written}\r\n`);
});
