import { parse as parseToml, TomlError } from "smol-toml";
import { ParseError } from "toml-eslint-parser";
import { formatIssue, type Issue } from "../../src/policy/issue.ts";
import { fail } from "../command.ts";
import { readPolicyText } from "../project/local-policy.ts";
import { wantsColour } from "../tail/options.ts";
import { escapeInvisible } from "../tail/text.ts";
import { indexPositions, type Position } from "./positions.ts";

const COLOURS = { error: 31, warning: 33 };

export type Severity = keyof typeof COLOURS;

/** A policy as it is written: unchecked, and with `${NAME}` where a secret goes. */
export interface PolicyDocument {
  readonly name: string;
  readonly written: object;
  /** Absent where the policy is not in a file of its own. */
  readonly positionOf?: (path: Issue["path"]) => Position;
}

/** `policy.toml:3:1: error: …`, which editors and terminals turn into a link. */
export function formatFinding(place: string, severity: Severity, message: string): string {
  const isColoured = wantsColour(process.env, process.stderr.isTTY);
  const label = isColoured ? `\u001b[${COLOURS[severity]}m${severity}\u001b[0m` : severity;
  return `${place}: ${label}: ${escapeInvisible(message)}`;
}

/** Characters that come with pasted text or an old editor, and look like TOML's own. */
const LOOKALIKES: [pattern: RegExp, advice: string][] = [
  [/^\r(?!\n)/, "a line ends in CR alone; save the file with LF or CRLF"],
  [/^(?! )\p{Zs}/u, "this is a special space, such as a no-break one; type a plain space"],
  [/^\p{Cf}/u, "there is an invisible character here; delete it"],
  [/^[‘’“”„]/, 'this is a curly quote; type a straight "'],
];

/** Says what is wrong without quoting the line, which may hold a secret. */
export function describeSyntaxError(text: string, { message, line, column }: TomlError): string {
  const rest = text
    .split("\n")
    .slice(line - 1)
    .join("\n")
    .slice(column - 1);
  const [complaint = ""] = message.split("\n");
  const advice = LOOKALIKES.find(([pattern]) => pattern.test(rest))?.[1];
  return advice === undefined ? complaint : `Invalid TOML document: ${advice}`;
}

export function readDocument(file: string): PolicyDocument {
  const text = readPolicyText(file);
  try {
    return { name: file, written: parseToml(text), positionOf: indexPositions(text) };
  } catch (error) {
    // The Worker's parser has accepted the text, so only the positions are lost.
    if (error instanceof ParseError) return { name: file, written: parseToml(text) };
    if (!(error instanceof TomlError)) throw error;
    const complaint = describeSyntaxError(text, error);
    return fail(formatFinding(`${file}:${error.line}:${error.column}`, "error", complaint));
  }
}

/** One line for each fault, in the order of the file. */
export function placeIssues(
  { name, positionOf }: PolicyDocument,
  severity: Severity,
  issues: readonly Issue[],
): string[] {
  if (!positionOf) return issues.map((issue) => formatFinding(name, severity, formatIssue(issue)));
  return issues
    .map((issue) => ({ issue, ...positionOf(issue.path) }))
    .toSorted((a, b) => a.line - b.line || a.column - b.column)
    .map(({ issue, line, column }) =>
      formatFinding(`${name}:${line}:${column}`, severity, formatIssue(issue)),
    );
}
