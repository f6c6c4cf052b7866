import type { Target } from "./target.ts";

const LEVELS = 20_000;
const LONG_RUN_CHARS = 100_000;

const ODD_VALUES = [
  ..."0 -0 1 -1 0.5 1.500 128 129 4000000 1e7 10000001 1e9 1000000001".split(" "),
  ...'9007199254740993 1e999 null true false "" "1" [] {} [[]] [null]'.split(" "),
  '{"toString":0}',
  String.raw`"\ud800"`,
  String.raw`"\\"`,
];
/** Members that JavaScript itself gives a meaning. */
const RESERVED_KEYS = ["__proto__", "constructor", "toString", "valueOf", "toJSON", "length"];
const MARKS = ["\r\n", "\n\n", "\u00a0", "\u2028", "\ufeff", "é", "水", "ſ", "\u212a", "😀"];

const WORD = /[\w.$/@-]+/g;
const JSON_SCALAR = /(?<=[:,[]\s?)(?:"[^"]*"(?!:)|[\w.+-]+)/g;
/** An object or array with none of its kind inside. */
const JSON_LEAF = /(?<=[:,[]\s?)(?:\{[^{}]*\}|\[[^[\]]*\])/g;

function* replaced(text: string, pattern: RegExp, values: readonly string[]): Generator<string> {
  for (const { 0: match, index } of text.matchAll(pattern)) {
    for (const value of values)
      yield text.slice(0, index) + value + text.slice(index + match.length);
  }
}

/** A target's seeds, and each with odd values in every place, which chance would take hours to cover. */
export function startingInputs({ seeds }: Target): string[] {
  const tooDeepToRecurse = "[".repeat(LEVELS) + "]".repeat(LEVELS);
  const values = [...ODD_VALUES, tooDeepToRecurse];
  return seeds.flatMap((seed) => [
    seed,
    ...replaced(seed, JSON_SCALAR, values),
    ...replaced(seed, JSON_LEAF, values),
    // A pattern that backtracks takes minutes over this.
    ...replaced(seed, /(?<=.)\d+/gs, [`${"1".repeat(LONG_RUN_CHARS)}x`]),
  ]);
}

/** The words that libFuzzer may put into an input, as its dictionary file. */
export function dictionary({ seeds, words }: Target): string {
  const inSeeds = seeds.flatMap((seed) => seed.slice(1).match(WORD) ?? []);
  return [...new Set([...inSeeds, ...words, ...ODD_VALUES, ...RESERVED_KEYS, ...MARKS])]
    .filter(Boolean)
    .map(
      (word) =>
        `"${Buffer.from(word)
          .toString("hex")
          .replace(/../g, String.raw`\x$&`)}"\n`,
    )
    .join("");
}
