import { parse, TomlError } from "smol-toml";

/** Why a text is no policy, and where. Both numbers count from 1. */
export interface TextFault {
  readonly line: number;
  readonly column: number;
  readonly message: string;
}

const LONE_CR = /\r(?!\n)/;
/** Any character may stand in these. */
const STRINGS_AND_COMMENTS = /"(?:\\.|[^"\\])*"|'[^']*'|#.*/g;
/** What comes with pasted text, and is hard to see or looks like TOML's own. */
const LOOKALIKES: [pattern: RegExp, advice: string][] = [
  [/(?<=^\s*)(?:```|~~~)/, "this is a Markdown code fence; delete the line"],
  [/(?! )\p{Zs}/u, "this is a special space, such as a no-break one; type a plain space"],
  [/\ufffd/, "this character is not UTF-8; save the file as UTF-8"],
  [/\p{Cf}/u, "there is an invisible character here; delete it"],
  [/[\u2018-\u201e]/, 'this is a curly quote; type a straight "'],
];

/** The parser may stop before or after the cause, so the whole line is searched for it. */
function explain(text: string, { message, line, column }: TomlError): TextFault {
  const fault = (atLine: number, index: number, advice: string): TextFault => ({
    line: atLine,
    column: index + 1,
    message: `Invalid TOML document: ${advice}`,
  });
  const lines = text.replace(/^\ufeff/, "").split(/(?<=\n)/);
  const withCr = lines.findIndex((it) => LONE_CR.test(it));
  if (withCr >= 0) {
    const advice = "a line ends in CR alone; save the file with LF or CRLF";
    return fault(withCr + 1, lines[withCr]?.search(LONE_CR) ?? 0, advice);
  }
  const code = (lines[line - 1] ?? "").replace(STRINGS_AND_COMMENTS, (it) => "_".repeat(it.length));
  const found = LOOKALIKES.find(([pattern]) => pattern.test(code));
  if (found) return fault(line, code.search(found[0]), found[1]);
  // The rest of the message quotes the line, which may hold a secret.
  return { line, column, message: message.replace(/\n.*/s, "") };
}

/** Reads a policy's text into its tables, which are still unchecked. */
export function readToml(text: string): { readonly written: object } | TextFault {
  try {
    const written = parse(text);
    if (Object.keys(written).length > 0) return { written };
    const message = "The policy is empty, so it would serve nothing; add a plan and a route";
    return { line: 1, column: 1, message };
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    return explain(text, error);
  }
}
