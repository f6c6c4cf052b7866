import { expect, test } from "vitest";
import { compareReply } from "../../../tools/chaos/checks/compare-reply.ts";

test.each([
  ["abcd", true, true],
  ["", true, false],
  ["ab", true, false],
  ["abc", true, false],
  ["abd", false, false],
  ["axcd", false, false],
  ["abcde", false, true],
])("the reply %j is unchanged: %s, complete: %s", (received, isUnchanged, isComplete) => {
  expect(compareReply(["ab", "cd"], received)).toEqual({ isUnchanged, isComplete });
});
