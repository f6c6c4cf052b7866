import * as z from "zod/mini";
import { OUTPUT_CAP_MAX } from "../../core/protocols/llm/caps.ts";
import * as field from "../fields.ts";

/** The options of a check that reports beside any error in its table's fields. */
export function rule(message: string, key?: string): z.core.$ZodCustomParams {
  return {
    message,
    path: key === undefined ? [] : [key],
    when: ({ value }) => typeof value === "object" && value !== null && !Array.isArray(value),
  };
}

export const patterns = z.lazy(() => z.optional(field.oneOrMany(field.text)));
export const pathPattern = z.lazy(() =>
  z.string().check(
    z.regex(
      /^[/*][^?#\s]*$/,
      'is not a path; start with "/" and leave out any query, as in "/api/*"',
    ),
    z.refine((path) => !/\/[:{]/.test(path), 'has a named parameter; use *, as in "/users/*"'),
  ),
);

export const conditions = {
  path: z.lazy(() => z.optional(field.oneOrMany(pathPattern))),
  method: patterns,
  rpc: patterns,
  tool: patterns,
  model: patterns,
  plan: patterns,
};

export const outputTokens = z.lazy(() => field.wholeNumber(1, OUTPUT_CAP_MAX));

export const weight = z.lazy(() =>
  z
    .number()
    .check(z.minimum(0.001, "must be at least 0.001"), z.maximum(1e6, "must be at most 1000000")),
);
