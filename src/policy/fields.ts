import * as z from "zod";
import { MONEY_MAX } from "../core/cost/money.ts";
import type { Source } from "../lib/http/sources.ts";
import { JSON_POINTER } from "../lib/util/json.ts";
import { parseBytes, parseDurationMs, parseRate, parseSpendRate, UnitError } from "./units.ts";

export const NAME = /^[a-z\d][\w.-]{0,63}$/i;
export const NAME_RULE =
  "use up to 64 letters, digits, _, . and -, starting with a letter or digit";
const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/;

export const name = z.string().regex(NAME, `is not a name; ${NAME_RULE}`);
export const text = z.string().min(1, "is empty; give it a value or remove it");
export const headerName = z.string().regex(HEADER_NAME, "is not a header name");
export const headerValue = z
  .string()
  .trim()
  .regex(/^[\t -~]*$/, "has a character that a header cannot carry; use printable ASCII");
export const pointer = z
  .string()
  .regex(JSON_POINTER, 'is not a JSON pointer; write it like "/a/b"');
export const httpUrl = z.url({
  protocol: /^https?$/,
  error: 'is not an HTTP address; write it like "https://api.example.com"',
});

export function wholeNumber(min: number, max: number = 1e9): z.ZodInt {
  const range = `must be a whole number from ${min} to ${max}`;
  const error = ({ input }: { input?: unknown }): string =>
    typeof input === "string" ? `${range}, without quotes` : range;
  return z.int({ error }).min(min, range).max(max, range);
}

/** A schema for one value or a list of them; always a list afterwards. */
export function oneOrMany<Item extends z.ZodType>(
  item: Item,
): z.ZodType<z.output<Item>[], z.input<Item> | readonly z.input<Item>[]> {
  const list = z.array(item).min(1, "is an empty list; add a value or remove it");
  return z.union([list.readonly(), item]).transform((value) => [value].flat() as z.output<Item>[]);
}

function quantity<Value>(
  parse: (text: string) => Value,
  example: string,
): z.ZodType<Value, string> {
  const error = `must be text with a unit, such as "${example}"`;
  return z.string({ error }).transform((written, context) => {
    try {
      return parse(written);
    } catch (cause) {
      if (!(cause instanceof UnitError)) throw cause;
      context.issues.push({ code: "custom", message: cause.message, input: written });
      return z.NEVER;
    }
  });
}

function bounded(
  parse: (text: string) => number,
  [min, max]: [string, string],
  example: string,
): z.ZodType<number, string> {
  return quantity((written) => {
    const value = parse(written);
    if (value >= parse(min) && value <= parse(max)) return value;
    throw new UnitError(`${JSON.stringify(written)} is out of range; use ${min} to ${max}`);
  }, example);
}

export const rate = quantity(parseRate, "30/s");
export const spendRate = quantity(parseSpendRate, "50/month");

const MONEY_RULE = `must be a number from 0 to ${MONEY_MAX}, without quotes or a currency sign`;
export const money = z.number(MONEY_RULE).min(0, MONEY_RULE).max(MONEY_MAX, MONEY_RULE);

export function durationMs(min: string = "1ms", max: string = "7day"): z.ZodType<number, string> {
  return bounded(parseDurationMs, [min, max], "30s");
}

export function bytes(min: string, max: string): z.ZodType<number, string | number> {
  return z
    .union([z.string(), z.number()])
    .transform(String)
    .pipe(bounded(parseBytes, [min, max], "256KiB"));
}

/** A place in a request, such as `"header:x-user"`. */
export function source(kinds: readonly Source["kind"][]): z.ZodType<Source, string> {
  const forms = kinds.map((kind) => (kind === "body" ? "body:/json/pointer" : `${kind}:NAME`));
  return z.string().transform((written, context) => {
    const [, prefix = "", place = ""] = /^\s*(\w+)\s*:\s*(.*?)\s*$/.exec(written) ?? [];
    const kind = kinds.find((known) => known === prefix.toLowerCase());
    const shape = kind === "body" ? JSON_POINTER : kind === "query" ? /./ : HEADER_NAME;
    if (kind && shape.test(place)) return { kind, name: place };
    const message = `${JSON.stringify(written)} is not a source here; use ${forms.join(", ")}`;
    context.issues.push({ code: "custom", message, input: written });
    return z.NEVER;
  });
}
