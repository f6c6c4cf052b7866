import assert from "node:assert/strict";
import { AbridgedJson } from "../../../src/lib/http/abridged-json.ts";
import { parseJson } from "../../../src/lib/util/json.ts";
import { readJson } from "../references/json.ts";

/** More than one of the pieces in which a long string is read. */
const STRING_BYTES = 66 * 1024;

/** Repeated into a long string, `part` is as valid abridged as whole, and means and restores the same. */
export function checkLongString(part: Buffer): void {
  if (part.length === 0) return;
  const content = Buffer.alloc(Math.ceil(STRING_BYTES / part.length) * part.length, part);
  const bytes = Buffer.concat([Buffer.from('["'), content, Buffer.from('"]')]);
  const expected = readJson(bytes);
  const abridged = new AbridgedJson(bytes, Infinity, "stand-in-");
  const text = abridged.toText();
  const value = abridged.areOriginalsValid ? parseJson(text) : undefined;
  assert.equal(value !== undefined, expected !== undefined);
  if (!expected) return;

  assert.ok(Buffer.concat(abridged.restore(text)).equals(bytes), "It was not restored.");
  const [first, wanted] = [(value as string[])[0] ?? "", (expected.value as string[])[0]];
  assert.ok([...abridged.expand(first)].join("") === wanted, "It was expanded wrongly.");
}
