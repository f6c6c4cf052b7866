import fc from "fast-check";
import { expect, test } from "vitest";
import { namedTenant } from "../../../src/auth/caller.ts";
import { anonymousTenant, isTenantId, NAME_CHARS_MAX } from "../../../src/lib/util/names.ts";

test("a tenant id has 1 to 256 well-formed characters, and no control character", () => {
  const good = ["a", "é 😀", "a".repeat(NAME_CHARS_MAX)];
  const bad = ["", "a".repeat(NAME_CHARS_MAX + 1), "a\nb", "\u0085", "\uD800"];
  expect([...good, ...bad].filter(isTenantId)).toEqual(good);
});

test("every id names an object of its own, through a header, and never an anonymous one", () => {
  const unit = fc.constantFrom("anonymous", ":", "%3A", "%", " ", "é", "a");
  fc.assert(
    fc.property(fc.constantFrom("", anonymousTenant("")), fc.string({ unit }), (start, rest) => {
      const name = new Headers({ tenant: namedTenant(start + rest) }).get("tenant");
      expect(decodeURIComponent(name)).toBe(start + rest);
      expect(name.startsWith(anonymousTenant(""))).toBe(false);
    }),
  );
});

test("a tenant id that no URL could name is refused", () => {
  expect([".", "..", "...", "a/../b"].map(isTenantId)).toEqual([false, false, true, true]);
});
