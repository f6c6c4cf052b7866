import { parse } from "smol-toml";
import { expect, test } from "vitest";
import { describeSyntaxError } from "../../../cli/check/document.ts";

function complaintAbout(text) {
  try {
    return parse(text);
  } catch (error) {
    return describeSyntaxError(text, error);
  }
}

test.each([
  ["CR alone", "# one\ra = 1\r"],
  ["special space", 'a = 1\r\nb =\u00a0"x"'],
  ["special space", "a\u00a0= 1"],
  ["invisible character", "a = 1\n\u200bb = 2"],
  ["curly quote", "a = “x”"],
  ["invalid value", "a = hush"],
])("a syntax error names its cause: %s in %j", (cause, text) => {
  expect(complaintAbout(text)).toContain(cause);
});
