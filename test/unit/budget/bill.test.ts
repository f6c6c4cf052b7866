import { expect, test } from "vitest";
import { CostMeter } from "../../../src/gateway/admission/bill.ts";

test.each([
  [500, 500],
  [Infinity, undefined],
])("a call whose relay was lost is counted at what it reserved: spend of %d", (reserved, spend) => {
  const costMeter = new CostMeter({
    calls: [{ reserve: { tokens: 70, spend: reserved } }],
    terms: { kind: "model" },
  });
  costMeter.isUsageLost = true;
  expect(costMeter.cost()).toEqual({ tokens: 70, spend });
  expect(costMeter.logFields()).toMatchObject({ tokens: 70, usage: "reserved" });
});
