import { Refusal } from "../../lib/http/refusal.ts";
import type { Expected } from "../../state/tenant/limit-versions.ts";

export const PRECONDITION_HEADERS = {
  "If-Match": "The limit's `version`, in quotes. If it has another by now, the answer is 412",
  "If-None-Match": "With `*`, the answer is 412 if the name is in use",
};

const BAD_MATCH = new Refusal(
  "bad_request",
  'If-Match: must be * or the version of one limit, such as "5f3a09c1"',
);
const BAD_NONE_MATCH = new Refusal(
  "bad_request",
  "If-None-Match: must be *, and cannot go with If-Match",
);

/** Reads which version of a limit a request expects, if it says. */
export function readExpected(headers: Pick<Headers, "get">): Expected | Refusal | undefined {
  const match = headers.get("if-match");
  const noneMatch = headers.get("if-none-match");
  if (noneMatch !== null) return noneMatch === "*" && match === null ? null : BAD_NONE_MATCH;
  if (match === null || match === "*") return match ?? undefined;
  return /^("?)(\w+)\1$/.exec(match)?.[2] ?? BAD_MATCH;
}
