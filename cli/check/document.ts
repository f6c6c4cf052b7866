import { ParseError } from "toml-eslint-parser";
import { formatIssue, type Issue } from "../../src/policy/issue.ts";
import { readToml } from "../../src/policy/toml.ts";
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

export function readDocument(file: string): PolicyDocument {
  const text = readPolicyText(file);
  const read = readToml(text);
  if (!("written" in read))
    return fail(formatFinding(`${file}:${read.line}:${read.column}`, "error", read.message));
  try {
    return { name: file, ...read, positionOf: indexPositions(text) };
  } catch (error) {
    // The Worker's parser has accepted the text, so only the positions are lost.
    if (error instanceof ParseError) return { name: file, ...read };
    throw error;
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
