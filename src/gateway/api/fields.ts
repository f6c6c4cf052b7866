import * as z from "zod/mini";
import { Refusal } from "../../lib/http/refusal.ts";
import { durationMs } from "../../policy/fields.ts";
import type { Issue, Path } from "../../policy/issue.ts";
import type { Rejected } from "../../state/tenant/patch.ts";

/** Two ways to say when something ends. */
export const expiry = {
  expires_at: z.lazy(() =>
    z.optional(
      z.iso.datetime({ offset: true, error: 'must be a time such as "2030-01-31T12:00:00Z"' }),
    ),
  ),
  expires_in: z.lazy(() => z.optional(durationMs("1ms", "3650day"))),
};

export interface Expiry {
  readonly expires_at?: string;
  readonly expires_in?: number;
}

export function expiryMs(
  { expires_at: at, expires_in: inMs }: Expiry,
  nowMs: number,
): number | undefined {
  return at === undefined ? inMs && nowMs + inMs : Date.parse(at);
}

export function expiryIssues(given: Expiry, path: Path, earliestMs: number): Issue[] {
  if (given.expires_at === undefined) return [];
  const at = [...path, "expires_at"];
  if (given.expires_in !== undefined)
    return [{ path: at, message: "cannot go with expires_in; remove one" }];
  return Date.parse(given.expires_at) > earliestMs
    ? []
    : [{ path: at, message: "is in the past; give a later time" }];
}

export function rejection({ code, message, current }: Rejected): Refusal {
  return new Refusal(code, message, { current });
}
