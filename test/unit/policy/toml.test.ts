import { expect, test } from "vitest";
import { parsePolicy } from "../../../src/policy/load.ts";

const errorsOf = (text) => parsePolicy(text, {}).errors.join("\n");

test.each([
  ["# one\ra = 1\r", /^line 1, column 6: .*CR alone/],
  ["a = 1\n[b]\rc = 2", /^line 2, column 4: .*CR alone/],
  ['a = 1\r\nb =\u00a0"x"', /^line 2, column 4: .*special space/],
  ["\ufeffa\u00a0= 1", /^line 1, column 2: .*special space/],
  ["a = 1\u00a0# note", /^line 1, column 6: .*special space/],
  ["a = { b = true\u00a0}", /^line 1, column 15: .*special space/],
  ["[a]\n\u00a0\u00a0b = 1", /^line 2, column 1: .*special space/],
  ["a = 1\n\u200bb = 2", /^line 2, column 1: .*invisible character/],
  ["a =\ufffd1", /^line 1, column 4: .*not UTF-8/],
  ["a = “x”", /^line 1, column 5: .*curly quote/],
  ['a = "x”', /^line 1, column 7: .*curly quote/],
  ["```toml\na = 1\n```\n", /^line 1, column 1: .*code fence/],
  ["a = 1\n  ~~~", /^line 2, column 3: .*code fence/],
  ['a = ["\u00a0", hush] # “so”', /^line 1, column \d+: [^\n]*invalid value$/],
  ["", /^line 1, column 1: The policy is empty/],
  ["\ufeff# later\r\n\r\n", /^line 1, column 1: The policy is empty/],
])("%j is refused with its cause", (text, complaint) => {
  expect(errorsOf(text)).toMatch(complaint);
});

test("no hint offers a name that is empty or missing", () => {
  const errors = errorsOf(`
routes = [{ name = "", path = "/a" }, { path = "/*" }, { name = "", path = "/b" }]
plans.free.limits.rate = { requests = "1/s", when = { route = "api" } }`);
  expect(errors).toContain('"api" names no route; define it');
  expect(errors).toContain("because routes[1] matches first");
  expect(errors).not.toMatch(/""|undefined/);
});
