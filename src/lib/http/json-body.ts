import { parseJson } from "../util/json.ts";
import { AbridgedJson, decodeStrictly } from "./abridged-json.ts";
import { Refusal } from "./refusal.ts";

export const JSON_DEPTH_MAX = 256;
/**
 * The most values in a body. Parsed, `[{},{},…]` takes some twenty times its size, which the byte
 * budget does not see.
 */
export const JSON_VALUES_MAX = 500_000;

/** The largest body that is parsed whole. A larger one is abridged. */
const WHOLE_JSON_BYTES_MAX = 1024 * 1024;
export const ABRIDGED_JSON_BYTES_MAX = 8 * 1024 * 1024;

export interface JsonBody<Value = unknown> {
  readonly text: string;
  readonly value: Value;
  /** The original of a large body, whose `text` and `value` have stand-ins for their long strings. */
  readonly abridged?: AbridgedJson;
}

/** The index after the string that opens at `start`. */
export function skipString(text: string, start: number): number {
  for (let end = text.indexOf('"', start + 1); end >= 0; end = text.indexOf('"', end + 1)) {
    let backslashes = 0;
    while (text[end - 1 - backslashes] === "\\") backslashes++;
    if (backslashes % 2 === 0) return end + 1;
  }
  return text.length;
}

/** Scans the text once, for what `JSON.parse` would hide or choke on. */
function inspect(text: string): { excess?: string; duplicateKey?: string } {
  // The keys seen in each open object; null for an array.
  const open: (Set<unknown> | null)[] = [];
  let duplicateKey: string | undefined;
  let expectsKey = false;
  let values = 0;
  for (let at = 0; at < text.length; at++) {
    const char = text[at];
    if (char === '"') {
      const end = skipString(text, at);
      const keys = open.at(-1);
      if (expectsKey && keys) {
        const written = text.slice(at, end);
        const key = written.includes("\\") ? parseJson(written) : written.slice(1, -1);
        if (keys.has(key)) duplicateKey ??= written.slice(0, 64);
        keys.add(key);
      }
      expectsKey = false;
      at = end - 1;
    } else if (char === "{" || char === "[" || char === ",") {
      if (char !== ",") open.push(char === "{" ? new Set() : null);
      if (open.length > JSON_DEPTH_MAX) return { excess: `${JSON_DEPTH_MAX} levels` };
      if (++values > JSON_VALUES_MAX) return { excess: `${JSON_VALUES_MAX} values` };
      expectsKey = true;
    } else if (char === "}" || char === "]") {
      open.pop();
    }
  }
  return { duplicateKey };
}

/** Reads a request body as JSON, unless the upstream could read it differently than the gateway. */
export function readJsonBody(bytes: Uint8Array, headers: Headers): JsonBody | Refusal {
  const coding = headers.get("content-encoding") ?? "identity";
  const otherCharset = /charset\s*=(?!\s*"?utf-?8"?\s*(?:;|$))/i;
  if (coding.toLowerCase() !== "identity" || otherCharset.test(headers.get("content-type") ?? "")) {
    return new Refusal("unsupported_encoding", "Send the body as uncompressed UTF-8.");
  }

  const abridged =
    bytes.length > WHOLE_JSON_BYTES_MAX
      ? new AbridgedJson(bytes, ABRIDGED_JSON_BYTES_MAX, crypto.randomUUID())
      : undefined;
  if (abridged && abridged.length > ABRIDGED_JSON_BYTES_MAX) {
    return new Refusal(
      "body_too_large",
      `The body has more than ${ABRIDGED_JSON_BYTES_MAX} bytes of JSON apart from its long strings.`,
    );
  }
  const text = abridged?.toText() ?? decodeStrictly(bytes).replace(/^\uFEFF/, "");
  const { excess, duplicateKey } = inspect(text);
  if (excess) return new Refusal("body_too_large", `The body has more than ${excess} of JSON.`);
  const value = parseJson(text);
  if (value === undefined || abridged?.areOriginalsValid === false)
    return new Refusal("broken_json", "The body is not JSON in UTF-8.");
  if (duplicateKey !== undefined) {
    return new Refusal("bad_request", `The key ${duplicateKey} appears twice in one object.`);
  }
  return { text, value, abridged };
}
