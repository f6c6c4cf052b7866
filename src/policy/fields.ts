import * as z from "zod/mini";
import { MONEY_MAX } from "../core/cost/money.ts";
import type { Source } from "../lib/http/sources.ts";
import { JSON_POINTER } from "../lib/util/json.ts";
import { parseBytes, parseDurationMs, parseRate, parseSpendRate, UnitError } from "./units.ts";

export const NAME = /^[a-z\d][\w.-]{0,63}$/i;
export const NAME_RULE =
  "use up to 64 letters, digits, _, . and -, starting with a letter or digit";
const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/;

export const name = z.lazy(() => z.string().check(z.regex(NAME, `is not a name; ${NAME_RULE}`)));
export const text = z.lazy(() =>
  z.string().check(z.minLength(1, "is empty; give it a value or remove it")),
);
export const headerName = z.lazy(() =>
  z.string().check(z.regex(HEADER_NAME, "is not a header name")),
);
export const headerValue = z.lazy(() =>
  z
    .string()
    .check(
      z.trim(),
      z.regex(/^[\t -~]*$/, "has a character that a header cannot carry; use printable ASCII"),
    ),
);
export const pointer = z.lazy(() =>
  z.string().check(z.regex(JSON_POINTER, 'is not a JSON pointer; write it like "/a/b"')),
);
export const httpUrl = z.lazy(() =>
  z.url({
    protocol: /^https?$/,
    error: 'is not an HTTP address; write it like "https://api.example.com"',
  }),
);

export function wholeNumber(min: number, max: number = 1e9): z.ZodMiniInt {
  const range = `must be a whole number from ${min} to ${max}`;
  const error = ({ input }: { input?: unknown }): string =>
    typeof input === "string" ? `${range}, without quotes` : range;
  return z.int({ error }).check(z.minimum(min, range), z.maximum(max, range));
}

/** A schema for one value or a list of them; always a list afterwards. */
export function oneOrMany<Item extends z.ZodMiniType>(
  item: Item,
): z.ZodMiniType<z.output<Item>[], z.input<Item> | readonly z.input<Item>[]> {
  const list = z.array(item).check(z.minLength(1, "is an empty list; add a value or remove it"));
  return z.pipe(
    z.union([z.readonly(list), item]),
    z.transform((value) => [value].flat() as z.output<Item>[]),
  );
}

function quantity<Value>(
  parse: (text: string) => Value,
  example: string,
): z.ZodMiniType<Value, string> {
  const error = `must be text with a unit, such as "${example}"`;
  return z.pipe(
    z.string({ error }),
    z.transform((written, context) => {
      try {
        return parse(written);
      } catch (cause) {
        if (!(cause instanceof UnitError)) throw cause;
        context.issues.push({ code: "custom", message: cause.message, input: written });
        return z.NEVER;
      }
    }),
  );
}

function bounded(
  parse: (text: string) => number,
  [min, max]: [string, string],
  example: string,
): z.ZodMiniType<number, string> {
  return quantity((written) => {
    const value = parse(written);
    if (value >= parse(min) && value <= parse(max)) return value;
    throw new UnitError(`${JSON.stringify(written)} is out of range; use ${min} to ${max}`);
  }, example);
}

export const rate = z.lazy(() => quantity(parseRate, "30/s"));
export const spendRate = z.lazy(() => quantity(parseSpendRate, "50/month"));

const MONEY_RULE = `must be a number from 0 to ${MONEY_MAX}, without quotes or a currency sign`;
export const money = z.lazy(() =>
  z.number(MONEY_RULE).check(z.minimum(0, MONEY_RULE), z.maximum(MONEY_MAX, MONEY_RULE)),
);

export function durationMs(
  min: string = "1ms",
  max: string = "7day",
): z.ZodMiniType<number, string> {
  return bounded(parseDurationMs, [min, max], "30s");
}

export function bytes(min: string, max: string): z.ZodMiniType<number, string | number> {
  return z.pipe(
    z.pipe(z.union([z.string(), z.number()]), z.transform(String)),
    bounded(parseBytes, [min, max], "256KiB"),
  );
}

/** A place in a request, such as `"header:x-user"`. */
export function source(kinds: readonly Source["kind"][]): z.ZodMiniType<Source, string> {
  const forms = kinds.map((kind) => (kind === "body" ? "body:/json/pointer" : `${kind}:NAME`));
  return z.pipe(
    z.string(),
    z.transform((written, context) => {
      const [, prefix = "", place = ""] = /^\s*(\w+)\s*:\s*(.*?)\s*$/.exec(written) ?? [];
      const kind = kinds.find((known) => known === prefix.toLowerCase());
      const shape = kind === "body" ? JSON_POINTER : kind === "query" ? /./ : HEADER_NAME;
      if (kind && shape.test(place)) return { kind, name: place };
      const message = `${JSON.stringify(written)} is not a source here; use ${forms.join(", ")}`;
      context.issues.push({ code: "custom", message, input: written });
      return z.NEVER;
    }),
  );
}
