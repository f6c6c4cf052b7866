import { base64url } from "jose";
import * as z from "zod/mini";
import { CURSOR_RULE } from "./paging.ts";

const CURSOR_CHARS_MAX = 16_384;

/** A place in a list that is ordered by a number, and then by one name or more. */
export type Place = readonly [number, string, ...string[]];

const place = z.lazy(() => z.tuple([z.number(), z.string()], z.string()));

/** Safe in a URL and in a header, whatever the name. */
export function cursorAt(at: Place): string {
  return base64url.encode(JSON.stringify(at));
}

export const opaqueCursor = z.lazy(() =>
  z.optional(
    z.pipe(
      z.string().check(z.maxLength(CURSOR_CHARS_MAX, CURSOR_RULE)),
      z.transform((cursor, context): Place => {
        try {
          return place.parse(JSON.parse(new TextDecoder().decode(base64url.decode(cursor))));
        } catch {
          context.issues.push({ code: "custom", message: CURSOR_RULE, input: cursor });
          return z.NEVER;
        }
      }),
    ),
  ),
);
