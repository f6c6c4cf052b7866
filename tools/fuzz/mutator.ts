import type { Random } from "../simulation/random.ts";
import type { Target } from "./target.ts";

/** Inputs are handled as Latin-1 text, in which each character is one byte. */
export const toLatin1 = (text: string): string => Buffer.from(text).toString("latin1");

const STRETCHED_BYTES = 128 * 1024;
const LEVELS = 20_000;
const MARKS = [
  ...'\r\n\t \0\\"{}[]:,;=/._-+e019\u00a0\u2028\ufeffé水ſ\u212a'.split(""),
  "😀",
  "\r\n",
  "\n\n",
];
const NUMBERS =
  "0 -0 1 -1 0.5 1.500 128 129 4000000 1e7 10000001 1e9 1000000001 9007199254740993 1e999";
const VALUES = [
  "null",
  "true",
  "false",
  '""',
  '"1"',
  "[]",
  "{}",
  "[[]]",
  "[null]",
  '{"toString":0}',
  '"\\ud800"',
  '"\\\\"',
];
/** Members that JavaScript itself gives a meaning. */
const RESERVED_KEYS = ["__proto__", "constructor", "toString", "valueOf", "toJSON", "length"];

const WORD = /[\w.$/@-]+/g;
const JSON_SCALAR = /(?<=[:,[]\s?)(?:"[^"]*"(?!:)|[\w.+-]+)/g;
/** An object or array with none of its kind inside. */
const JSON_LEAF = /(?<=[:,[]\s?)(?:\{[^{}]*\}|\[[^[\]]*\])/g;
const JSON_VALUES = [JSON_SCALAR, JSON_LEAF];
const JSON_OPENING = /(?<=\{)/g;
const JSON_MEMBER = /"[^"]*":(?:"[^"]*"|[\w.+-]+),?/g;
const LINE = /[^\r\n]*[\r\n]+/g;

/** Too deep for any recursion. */
const nest = (value: string): string => "[".repeat(LEVELS) + value + "]".repeat(LEVELS);

const put = (text: string, { 0: match, index }: RegExpExecArray, value: string): string =>
  text.slice(0, index) + value + text.slice(index + match.length);

/** Makes new inputs of old ones: by bytes, by words, by lines and by the parts of JSON. */
export class Mutator {
  readonly #random: Random;
  readonly #words: readonly string[];
  readonly #values = [...NUMBERS.split(" "), ...VALUES];
  readonly #marks = MARKS.map(toLatin1);

  constructor({ seeds, words }: Target, random: Random) {
    this.#random = random;
    const inSeeds = seeds.flatMap((seed) => seed.slice(1).match(WORD) ?? []);
    this.#words = [...new Set([...inSeeds, ...words, ...RESERVED_KEYS])].map(toLatin1);
  }

  mutate(corpus: readonly string[]): string {
    let text = this.#pick(corpus);
    do text = this.#pick(this.#edits(text, this.#pick(corpus)))();
    while (this.#random() < 0.5);
    return text;
  }

  /** Each odd value in the place of each JSON value, which chance would take hours to cover. */
  *sweep(text: string): Generator<string> {
    for (const match of JSON_VALUES.flatMap((pattern) => [...text.matchAll(pattern)])) {
      for (const value of [...this.#values, nest(match[0])]) yield put(text, match, value);
    }
  }

  /** Repeats a short part, or nests a value, until only linear time and no recursion will do. */
  stretch(text: string): string {
    if (this.#random() < 0.2) return this.#replace(text, this.#pick(JSON_VALUES), nest);
    const at = 1 + this.#below(text.length);
    const part = text.slice(at, at + this.#pick([1, 1, 2, 3, 1 + this.#below(80)]));
    return (
      text.slice(0, at) +
      "".padEnd(STRETCHED_BYTES - (STRETCHED_BYTES % part.length), part) +
      text.slice(at)
    );
  }

  #edits(text: string, other: string): (() => string)[] {
    const at = this.#below(text.length + 1);
    const splice = (length: number, part: string): string =>
      text.slice(0, at) + part + text.slice(at + length);
    const from = this.#below(other.length);
    const borrow = (pattern: RegExp): string => this.#pick(other.match(pattern) ?? [""]);
    return [
      () => splice(1, String.fromCharCode(this.#below(256))),
      () => splice(1 + this.#below(12), ""),
      () => text.slice(0, at),
      () => splice(this.#below(2), this.#pick(this.#marks)),
      () => splice(0, this.#pick(this.#words)),
      () => splice(0, other.slice(from, from + this.#below(60))),
      () => String.fromCharCode(this.#below(256)) + text.slice(1),
      () => this.#replace(text, WORD, () => this.#pick(this.#words)),
      () => this.#replace(text, /\d+/g, () => this.#pick(NUMBERS.split(" "))),
      () => this.#replace(text, /[a-z]/g, (it) => it.toUpperCase()),
      () => this.#replace(text, /[a-z]/g, (it) => `\\u00${it.charCodeAt(0).toString(16)}`),
      () => this.#replace(text, /\r\n?|\n/g, () => this.#pick(["\r", "\n", "\r\n"])),
      () => this.#replace(text, LINE, (it) => it + borrow(LINE)),
      () => this.#replace(text, this.#pick(JSON_VALUES), () => this.#value()),
      () => this.#replace(text, this.#pick(JSON_VALUES), () => borrow(this.#pick(JSON_VALUES))),
      () => this.#replace(text, JSON_MEMBER, () => ""),
      () => this.#replace(text, JSON_OPENING, () => `${this.#member()},`),
    ];
  }

  #member(): string {
    return `"${this.#pick(this.#random() < 0.1 ? RESERVED_KEYS : this.#words)}":${this.#value()}`;
  }

  #value(): string {
    const kinds = [
      () => this.#pick(this.#values),
      () => this.#pick(this.#values),
      () => `"${this.#pick(this.#words)}"`,
      () => `{${this.#member()}}`,
      () => `[${this.#value()}]`,
    ];
    return this.#pick(kinds)();
  }

  /** Replaces one of the pattern's matches. */
  #replace(text: string, pattern: RegExp, change: (match: string) => string): string {
    const matches = [...text.matchAll(pattern)];
    if (matches.length === 0) return text;
    const match = this.#pick(matches);
    return put(text, match, change(match[0]));
  }

  #below(end: number): number {
    return Math.floor(this.#random() * end);
  }

  #pick<Item>(items: readonly Item[]): Item {
    return items[this.#below(items.length)] as Item;
  }
}
