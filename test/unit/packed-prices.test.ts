import * as library from "@pydantic/genai-prices";
import { expect, test } from "vitest";
import { findListed } from "../../src/policy/list-prices.ts";
import { packPriceList } from "../../tools/scripts/lib/price-list.ts";

// Some prices change on a date, and some by the hour of the day.
const TIMES_MS = ["2025-01-01T03:00:00Z", "2027-01-01T18:00:00Z"].map(Date.parse);

test("the packed list prices every model as the library does", async () => {
  const source = await packPriceList();
  const packed = await import(
    `data:text/javascript;base64,${Buffer.from(source).toString("base64")}`
  );
  const providers = (await library.waitForUpdate())!;
  const pricesIn = (list) =>
    providers.flatMap(({ id, models }) =>
      models.flatMap((model) => TIMES_MS.map((nowMs) => findListed(list, id, model.id, nowMs))),
    );

  const expected = pricesIn(library);
  expect(expected.filter((listed) => listed?.price).length).toBeGreaterThan(3000);
  expect(pricesIn(packed)).toEqual(expected);
  expect(source).not.toContain("price_comments");
});
