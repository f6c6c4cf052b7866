import { expect, test } from "vitest";
import { clientAddress } from "../../../../src/lib/http/address.ts";

test.each([
  ["203.0.113.7", "203.0.113.7"],
  ["2001:db8:1:2::1", "2001:db8:1:2::/64"],
  ["2001:0DB8:0001:0002:ffff:ffff:ffff:ffff", "2001:db8:1:2::/64"],
  ["2001:db8:1:3::", "2001:db8:1:3::/64"],
  ["2001:db8::5:6:7:8", "2001:db8:0:0::/64"],
  ["::ffff:203.0.113.7", "203.0.113.7"],
  ["::ffff:cb00:7107", "203.0.113.7"],
  ["", undefined],
  ["1::2::3", undefined],
  ["203.0.113.7, 203.0.113.8", undefined],
  ["example.com", undefined],
])("the address %j counts as %s", (address, expected) => {
  expect(clientAddress(new Headers({ "cf-connecting-ip": address }))).toBe(expected);
});

test("headers that a caller can set are not an address", () => {
  const headers = new Headers({ "x-forwarded-for": "203.0.113.7", "x-real-ip": "203.0.113.7" });
  expect(clientAddress(headers)).toBeUndefined();
});
