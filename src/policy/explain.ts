import * as z from "zod/mini";
import english from "zod/v4/locales/en.js";
import { listChoices, type Issue, type Path } from "./issue.ts";

type ZodIssue = z.core.$ZodIssue;

const KINDS: Readonly<Record<string, string>> = {
  string: "text in quotes",
  number: "a number",
  boolean: "true or false",
  array: "a list",
};

/** What each syntax calls a set of keys and values. */
const OBJECT_NAMES = { toml: "a table", json: "an object" };
type Syntax = keyof typeof OBJECT_NAMES;

/** The message for an issue whose schema has none of its own. */
function defaultMessage(
  issue: z.core.$ZodRawIssue,
  syntax: Syntax,
): ReturnType<z.core.$ZodErrorMap> {
  switch (issue.code) {
    case "invalid_type": {
      const isObject = issue.expected === "object" || issue.expected === "record";
      const kind = isObject ? OBJECT_NAMES[syntax] : (KINDS[issue.expected] ?? issue.expected);
      return issue.input === undefined ? `is missing; set it to ${kind}` : `must be ${kind}`;
    }
    case "invalid_value":
      return `must be ${listChoices(issue.values.map((value) => JSON.stringify(value)))}`;
    case "unrecognized_keys": {
      const known = issue.inst instanceof z.ZodMiniObject ? Object.keys(issue.inst.shape) : [];
      return `is not a known key; remove it, or use ${listChoices(known)}`;
    }
    case "invalid_union":
      return "";
    default:
      // `zod/mini` sets no language, and `z.config` would set the host app's too.
      return english().localeError(issue);
  }
}

/** Whether a union's option failed because the value is of another kind altogether. */
function isOtherKind(issues: readonly ZodIssue[], input: unknown): boolean {
  return issues.every((issue) => {
    if (issue.path.length > 0) return false;
    if (issue.code === "invalid_union") return issue.errors.every((o) => isOtherKind(o, input));
    if (issue.code === "invalid_value") return typeof issue.values[0] !== typeof input;
    return issue.code === "invalid_type";
  });
}

function toIssues(issue: ZodIssue, parent: Path): Issue[] {
  const path = [...parent, ...issue.path];
  switch (issue.code) {
    case "unrecognized_keys":
      return issue.keys.map((key) => ({ path: [...path, key], message: issue.message }));
    case "invalid_key":
      return issue.issues.flatMap((inner) => toIssues(inner, path));
    case "invalid_union": {
      if (issue.message !== "" && issue.message !== "Invalid input")
        return [{ path, message: issue.message }];
      if (issue.input === undefined) return [{ path, message: "is missing; give it a value" }];
      const meant = issue.errors.find((option) => !isOtherKind(option, issue.input));
      if (meant) return meant.flatMap((inner) => toIssues(inner, path));
      const options = issue.errors.flat().flatMap((inner) => toIssues(inner, path));
      const messages = [...new Set(options.map(({ message }) => message))];
      // One option's message may already speak for the others.
      const whole = messages.find((one) => messages.every((other) => one.startsWith(other)));
      return [{ path, message: whole ?? messages.join(", or ") }];
    }
    default:
      return [{ path, message: issue.message }];
  }
}

/** Parses with a schema, and words each issue for the person who wrote the input. */
export function parseExplained<Schema extends z.ZodMiniType>(
  schema: Schema,
  input: unknown,
  syntax: Syntax = "toml",
): { value?: z.output<Schema>; issues: Issue[] } {
  const result = schema.safeParse(input, {
    error: (issue) => defaultMessage(issue, syntax),
    reportInput: true,
  });
  if (result.success) return { value: result.data, issues: [] };
  return { issues: result.error.issues.flatMap((issue) => toIssues(issue, [])) };
}
