import fc from "fast-check";
import type { Target } from "./target.ts";

const LEVELS = 20_000;
const STRETCHED_BYTES = 128 * 1024;

const ODD_VALUES = [
  ..."0 -0 1 -1 0.5 1.500 128 129 4000000 1e7 10000001 1e9 1000000001".split(" "),
  ...'9007199254740993 1e999 null true false "" "1" [] {} [[]] [null]'.split(" "),
  '{"toString":0}',
  String.raw`"\ud800"`,
  String.raw`"\\"`,
];
/** Members that JavaScript itself gives a meaning. */
const RESERVED_KEYS = ["__proto__", "constructor", "toString", "valueOf", "toJSON", "length"];
const MARKS = [
  ...'\r\n\t \0\\"{}[]:,;=/._-+e019\u00a0\u2028\ufeffé水ſ\u212a'.split(""),
  "😀",
  "\r\n",
  "\n\n",
];

const WORD = /[\w.$/@-]+/g;
/** A scalar, or an object or array with none of its kind inside. */
const JSON_VALUES = [
  /(?<=[:,[]\s?)(?:"[^"]*"(?!:)|[\w.+-]+)/g,
  /(?<=[:,[]\s?)(?:\{[^{}]*\}|\[[^[\]]*\])/g,
];

/** A change to an input. Inputs are Latin-1 text, in which each character is one byte. */
type Edit = (text: string) => string;

const toLatin1 = (text: string): string => Buffer.from(text).toString("latin1");
const oneOf = (texts: readonly string[]): fc.Arbitrary<string> =>
  fc.constantFrom(...texts.map(toLatin1));
const put = (text: string, { 0: match, index }: RegExpExecArray, value: string): string =>
  text.slice(0, index) + value + text.slice(index + match.length);
/** Picks a place in a text of any length. Left biased, it would favour the first few bytes. */
const place = fc.noBias(fc.nat());

/** Replaces one of the pattern's matches. In the replacement, `$&` is the match. */
function replacing(pattern: RegExp, replacement: fc.Arbitrary<string>): fc.Arbitrary<Edit> {
  return fc.tuple(place, replacement).map(([at, value]) => (text) => {
    const matches = [...text.matchAll(pattern)];
    const match = matches[at % matches.length];
    return match ? put(text, match, value.split("$&").join(match[0])) : text;
  });
}

/** Repeats a short part, until only linear time will do. */
const stretching: fc.Arbitrary<Edit> = fc
  .tuple(place, fc.oneof(fc.constant(1), fc.integer({ min: 2, max: 80 })))
  .map(([anywhere, length]) => (text) => {
    const at = 1 + (anywhere % text.length);
    const part = text.slice(at, at + length);
    return part
      ? text.slice(0, at) + part.repeat(STRETCHED_BYTES / part.length) + text.slice(at)
      : text;
  });

/** Each seed with each odd value in the place of each JSON value, which chance would take hours to cover. */
export function sweep({ seeds }: Target): string[] {
  const tooDeepToRecurse = (value: string): string =>
    "[".repeat(LEVELS) + value + "]".repeat(LEVELS);
  return seeds
    .map(toLatin1)
    .flatMap((seed) => [
      seed,
      ...JSON_VALUES.flatMap((pattern) => [...seed.matchAll(pattern)]).flatMap((match) =>
        [...ODD_VALUES, tooDeepToRecurse(match[0])].map((value) => put(seed, match, value)),
      ),
    ]);
}

/** A target's seeds after a few edits: by bytes, by words, by lines and by the parts of JSON. */
export function mutants({ seeds, words }: Target): fc.Arbitrary<string> {
  const inSeeds = (pattern: RegExp): string[] =>
    seeds.flatMap((seed) => seed.slice(1).match(pattern) ?? []);
  const word = oneOf([...new Set([...inSeeds(WORD), ...words, ...RESERVED_KEYS])]);
  const byte = fc.nat(255).map((code) => String.fromCharCode(code));
  const value = fc.oneof(
    oneOf([...ODD_VALUES, ...JSON_VALUES.flatMap(inSeeds)]),
    word.map((text) => `"${text}"`),
  );
  const edit = fc.oneof(
    replacing(/^./gs, byte),
    replacing(/./gs, fc.oneof(byte, oneOf(MARKS), fc.constant(""))),
    replacing(/(?:)/g, fc.oneof(word, oneOf(MARKS))),
    place.map(
      (at): Edit =>
        (text) =>
          text.slice(0, at % (text.length + 1)),
    ),
    replacing(WORD, word),
    replacing(/\d+/g, oneOf(ODD_VALUES)),
    replacing(/[ae]/g, oneOf(["A", "E", String.raw`\u0061`, String.raw`\u0065`])),
    replacing(
      /\r\n?|\n/g,
      oneOf(["\r", "\n", "\r\n", ...inSeeds(/.+\n+/g).map((line) => `$&${line}`)]),
    ),
    ...JSON_VALUES.map((pattern) => replacing(pattern, value)),
    replacing(/"[^"]*":(?:"[^"]*"|[\w.+-]+),?/g, oneOf(["", "$&$&"])),
    replacing(
      /\{/g,
      fc.tuple(word, value).map(([key, json]) => `{"${key}":${json},`),
    ),
  );
  const lastEdit = fc.oneof(
    { weight: 500, arbitrary: fc.constant<Edit>((text) => text) },
    { weight: 1, arbitrary: stretching },
  );
  return fc
    .tuple(oneOf(seeds), fc.array(edit, { minLength: 1, maxLength: 5 }), fc.noBias(lastEdit))
    .map(([seed, edits, last]) => [...edits, last].reduce((text, change) => change(text), seed));
}
