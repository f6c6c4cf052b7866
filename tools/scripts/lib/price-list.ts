import { readFileSync } from "node:fs";
import { waitForUpdate } from "@pydantic/genai-prices";
import { licenceOf } from "./build-files.ts";

export const PRICE_LIBRARY = "@pydantic/genai-prices";

/** The library's first statement declares its list. */
const LIST_LITERAL = /(?<=^const \w+ = )\[[^]*?\n\]/;
/** Text for people, and how to read usage from an answer, which the gateway does itself. */
const UNUSED_KEYS = new Set([
  "name",
  "description",
  "price_comments",
  "pricing_urls",
  "extractors",
]);

/**
 * The library as a module whose list is one JSON string. V8 parses all of a Worker's code at
 * start-up, also what never runs, and passes over a string much faster.
 */
export async function packPriceList(): Promise<string> {
  const source = readFileSync(`node_modules/${PRICE_LIBRARY}/dist/index.js`, "utf8");
  if (!LIST_LITERAL.test(source))
    throw new Error(`${PRICE_LIBRARY} no longer begins with its list. Update LIST_LITERAL.`);
  // No update was asked for, so this is the list that the library came with.
  const list = JSON.stringify(await waitForUpdate(), (key, value: unknown) =>
    UNUSED_KEYS.has(key) ? undefined : value,
  );
  const packed = source.replace(LIST_LITERAL, () => `JSON.parse(${JSON.stringify(list)})`);
  return `${licenceOf(PRICE_LIBRARY)}\n${packed}`;
}
