import fc from "fast-check";
import { expect, test } from "vitest";
import {
  canonicalPath,
  compilePathPattern,
  compilePattern,
} from "../../../src/lib/util/pattern.ts";
import { indexRoutes } from "../../../src/policy/route-index.ts";

test("a pattern matches what the same regular expression does", () => {
  const wordOf = (...unit) => fc.string({ unit: fc.constantFrom(...unit), maxLength: 6 });
  const values = fc.array(wordOf("a", "b"), { minLength: 30 });
  fc.assert(
    fc.property(wordOf("a", "b", "*"), values, (pattern, words) => {
      const expression = new RegExp(`^${pattern.replaceAll("*", ".*")}$`);
      expect(words.filter(compilePattern(pattern))).toEqual(
        words.filter((it) => expression.test(it)),
      );
    }),
  );
});

test("only * is special in a pattern", () => {
  expect(["gpt-4.1", "gpt-4x1", "GPT-4.1"].filter(compilePattern("gpt-4.*"))).toEqual(["gpt-4.1"]);
});

test.each([
  "/API/Search",
  "/api/%73earch",
  "//api///search/",
  "/api%2Fsearch",
  "/api\\search",
  "/api;v=1/search;x",
])("the path %s is /api/search", (path) => expect(canonicalPath(path)).toBe("/api/search"));

test.each([
  ["/events/*", "/events", true],
  ["/events/*", "/events/a/b", true],
  ["/events/*", "/eventsource", false],
  ["/mcp", "/mcp/", true],
  ["/mcp", "/mcp/x", false],
  ["/*", "/", true],
  ["/users/*/jobs", "/users/7/jobs", true],
  ["/users/*/jobs", "/users/jobs", false],
  ["/Café", "/caf%C3%89", true],
  ["/a/*", "/a/%zz%ff%", true],
])("%s against %s is %s", (pattern, path, matches) => {
  expect(compilePathPattern(pattern)(canonicalPath(path))).toBe(matches);
});

test("the index of routes finds what trying every route would, in the same order", () => {
  const pathOf = (...unit) =>
    fc.string({ unit: fc.constantFrom("/", "/a", "/b", "A", "%2f", ";", ...unit), maxLength: 4 });
  const paths = fc.array(pathOf().map(canonicalPath), { minLength: 30 });
  fc.assert(
    fc.property(fc.array(pathOf("*", "/*")), paths, (patterns, asked) => {
      const routesNear = indexRoutes(patterns.map((pattern, at) => [pattern, at]));
      for (const path of asked) {
        const matches = (at) => compilePathPattern(patterns[at])(path);
        expect(routesNear(path).filter(matches)).toEqual([...patterns.keys()].filter(matches));
      }
    }),
  );
});
