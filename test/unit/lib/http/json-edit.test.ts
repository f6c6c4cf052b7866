import fc from "fast-check";
import { expect, test } from "vitest";
import { setMember } from "../../../../src/lib/http/json-edit.ts";

test.each([
  [
    '{ "seed": 12345678901234567890, "a" : 1e3 }',
    ["a"],
    '{ "seed": 12345678901234567890, "a" : 7 }',
  ],
  ['{"x":{"a":1},"y":"a"}\n', ["a"], '{"x":{"a":1},"y":"a","a":7}\n'],
  ['{"\\u0061":[1,{"b":"}"}]}', ["a"], '{"\\u0061":7}'],
  ["{ }", ["a", "b"], '{ "a":{"b":7}}'],
  ['{"a":null}', ["a", "b"], '{"a":{"b":7}}'],
  ['{"a": {"c":2} ,"b":0}', ["a", "b"], '{"a": {"c":2,"b":7} ,"b":0}'],
])("%j with %j set is %j", (text, path, edited) => {
  expect(setMember(text, path, 7)).toBe(edited);
});

test("an edit changes one member of any object", () => {
  const key = fc.constantFrom("a", "b", '"', "\\", ",:{");
  const object = fc.dictionary(key, fc.oneof(fc.jsonValue(), key));
  fc.assert(
    fc.property(object, key, fc.nat(2), (value, name, indent) => {
      const text = JSON.stringify(value, null, indent);
      expect(JSON.parse(setMember(text, [name], 7))).toEqual({ ...JSON.parse(text), [name]: 7 });
    }),
  );
});
