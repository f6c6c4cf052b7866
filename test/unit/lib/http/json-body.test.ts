import fc from "fast-check";
import { expect, test } from "vitest";
import {
  JSON_DEPTH_MAX,
  JSON_VALUES_MAX,
  readJsonBody,
} from "../../../../src/lib/http/json-body.ts";
import { refuseMiscasedKey } from "../../../../src/lib/http/miscased.ts";

const read = (body, headers = {}) => readJsonBody(Buffer.from(body), new Headers(headers));
const outcome = (body, headers) => read(body, headers).code ?? "read";

test("whatever JSON.stringify writes is read back", () => {
  fc.assert(
    fc.property(fc.json(), (text) => {
      expect(read(text)).toEqual({ text, value: JSON.parse(text) });
    }),
  );
});

test.each([
  ['{"a":1,"a":2}', "bad_request"],
  ['{"a":1,"\\u0061":2}', "bad_request"],
  ['[{"b":{"a":{"x":[1]},"a":2}}]', "bad_request"],
  ['{"a":"\\\\","a":2}', "bad_request"],
  ['{"a":{"a":1},"b":[{"a":1},{"a":1}]}', "read"],
  ['{"a":"a","b":["a","a"]}', "read"],
  ['{"a":"\\",\\"a\\":{"}', "read"],
  ["\uFEFF{}", "read"],
  ["", "broken_json"],
  ['{"a":1}{"a":2}', "broken_json"],
  ['{"a":"', "broken_json"],
])("the body %s is %s", (body, expected) => {
  expect(outcome(body)).toBe(expected);
});

test("bytes that are not UTF-8 are not repaired", () => {
  expect(outcome([0x22, 0xff, 0x22])).toBe("broken_json");
});

test("nesting is read to its bound, and brackets in strings do not count", () => {
  const nested = (depth) => `${"[".repeat(depth)}"[["${"]".repeat(depth)}`;
  expect(outcome(nested(JSON_DEPTH_MAX))).toBe("read");
  expect(outcome(nested(JSON_DEPTH_MAX + 1))).toBe("body_too_large");
});

test("values are read to their bound", () => {
  const list = (count) => `[${"0,".repeat(count - 1)}0]`;
  expect(outcome(list(JSON_VALUES_MAX))).toBe("read");
  expect(outcome(list(JSON_VALUES_MAX + 1))).toBe("body_too_large");
});

test.each([
  [{ "content-type": 'application/json; charset="UTF-8"' }, "read"],
  [{ "content-type": "application/json; charset=utf-16" }, "unsupported_encoding"],
  [{ "content-type": "application/json; charset=utf-8; charset=utf-7" }, "unsupported_encoding"],
  [{ "content-encoding": "gzip" }, "unsupported_encoding"],
])("a body under %j is %s", (headers, expected) => {
  expect(outcome("{}", headers)).toBe(expected);
});

test.each([
  ["Params", "bad_request"],
  ["paramſ", "bad_request"],
  ["params", undefined],
  ["other", undefined],
])("beside params, the key %s gives %s", (key, code) => {
  expect(refuseMiscasedKey({ [key]: 1 }, ["params"])?.code).toBe(code);
});
