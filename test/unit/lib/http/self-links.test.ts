import { expect, test } from "vitest";
import { SELF_LINK_REWRITES } from "../../../../src/lib/http/self-links.ts";

const ADDRESSES = {
  inner: new URL("https://origin.test/v2/files?page=1"),
  outer: new URL("https://gate.test/api/files?page=1"),
  addedPrefix: "/v2",
  strippedPrefix: "/api",
};
const rewrite = (name, value, changes) =>
  SELF_LINK_REWRITES.get(name)(value, { ...ADDRESSES, ...changes });

test.for([
  ["https://origin.test/v2/files/?a=%20#b", "https://gate.test/api/files/?a=%20#b"],
  ["http://ORIGIN.test/v2", "https://gate.test/api"],
  ["//origin.test:443/v2/x", "https://gate.test/api/x"],
  ["/v2/x", "/api/x"],
  ["../v2/x", "/api/x"],
  ["https://origin.test/v20/x", "https://gate.test/v20/x"],
  ["/api/x", "/api/x"],
  ["?page=2", "?page=2"],
  ["next", "next"],
  ["https://origin.test:8443/v2/x", "https://origin.test:8443/v2/x"],
  ["https://origin.test.example/v2/x", "https://origin.test.example/v2/x"],
  ["https://[", "https://["],
])("a redirect to %s leads to %s", ([location, expected]) => {
  expect(rewrite("location", location)).toBe(expected);
});

test("a path never turns into another host", () => {
  expect(rewrite("location", "/v2//other.test", { strippedPrefix: "" })).toBe(
    "https://gate.test//other.test",
  );
});

test.for([
  ["refresh", "5; URL='/v2/x'", "5; URL='/api/x'"],
  ["refresh", "0;/v2/x", "0;/api/x"],
  ["refresh", "30", "30"],
  ["link", '</v2/a,b>; title="</v2/c>", </v2/d>', '</api/a,b>; title="</v2/c>", </api/d>'],
])("%s: %s becomes %s", ([name, value, expected]) => {
  expect(rewrite(name, value)).toBe(expected);
});
