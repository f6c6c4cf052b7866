import { expect, test } from "vitest";
import { loggableReason } from "../../../../src/gateway/telemetry/reason.ts";

test.for([
  ['The key "Model" must be spelled "model".', 'The key "Model" must be spelled "model".'],
  ['The key "my \\"private\\" words" appears twice.', 'The key "…" appears twice.'],
  ["No route has /users/7?key=k in it.", "No route has … in it."],
  [`top_up.slk_${"a".repeat(40)}: is unknown`, "… is unknown"],
])("%s is logged as %s", ([message, reason]) => {
  expect(loggableReason(message)).toBe(reason);
});
