import { parse as parseToml } from "smol-toml";
import type { Path } from "../../src/policy/issue.ts";

/** Both count from 1. */
export interface Position {
  readonly line: number;
  readonly column: number;
}

const BLANK = /(?:\s|#[^\n]*)*/y;
const KEY = /[\w-]+|"(?:\\.|[^"\\])*"|'[^']*'/y;
const SCALAR = /"""(?:\\[^]|[^\\])*?"{3,5}|'''[^]*?'{3,5}|"(?:\\.|[^"\\])*"|'[^']*'|[^,\]}#\n]+/y;

/** Walks TOML that is known to be valid, since its parser keeps no positions. */
class Scanner {
  /** Where each key, table and list item is first named. */
  readonly offsets = new Map<string, number>();
  /** The index of the latest `[[table]]` of each name. */
  readonly #latest = new Map<string, number>();
  readonly #text: string;
  #offset = 0;

  constructor(text: string) {
    this.#text = text;
    let table: Path = [];
    while (this.#skipBlank() < text.length) {
      if (text[this.#offset] === "[") table = this.#header();
      else this.#pair(table);
    }
  }

  #header(): Path {
    const start = this.#offset;
    const isList = this.#take("[[");
    if (!isList) this.#take("[");
    const path = this.#key([]);
    this.#take(isList ? "]]" : "]");
    if (!isList) {
      // A table's own header is a better place than an earlier header that passed through it.
      this.offsets.set(idOf(path), start);
      return path;
    }
    const index = (this.#latest.get(idOf(path)) ?? -1) + 1;
    this.#latest.set(idOf(path), index);
    return this.#note([...path, index], start);
  }

  #pair(table: Path): void {
    const path = this.#key(table);
    this.#take("=");
    this.#value(path);
  }

  #key(parent: Path): Path {
    const start = this.#skipBlank();
    const [name = ""] = Object.keys(parseToml(`${this.#match(KEY)} = 0`));
    const path = this.#note([...parent, name], start);
    if (!this.#take(".")) return path;
    const index = this.#latest.get(idOf(path));
    return this.#key(index === undefined ? path : [...path, index]);
  }

  #value(path: Path): void {
    if (this.#take("{")) {
      for (; !this.#take("}"); this.#take(",")) this.#pair(path);
    } else if (this.#take("[")) {
      for (let index = 0; !this.#take("]"); index++, this.#take(",")) {
        this.#value(this.#note([...path, index], this.#offset));
      }
    } else {
      this.#match(SCALAR);
    }
  }

  #note(path: Path, offset: number): Path {
    if (!this.offsets.has(idOf(path))) this.offsets.set(idOf(path), offset);
    return path;
  }

  #take(mark: string): boolean {
    const isNext = this.#text.startsWith(mark, this.#skipBlank());
    if (isNext) this.#offset += mark.length;
    return isNext;
  }

  #skipBlank(): number {
    this.#match(BLANK);
    return this.#offset;
  }

  #match(pattern: RegExp): string {
    pattern.lastIndex = this.#offset;
    const [found] = pattern.exec(this.#text) ?? [];
    if (found === undefined) throw new Error(`The TOML is not valid at offset ${this.#offset}`);
    this.#offset += found.length;
    return found;
  }
}

function idOf(path: Path): string {
  return JSON.stringify(path);
}

/** Finds where a path is written in valid TOML. A key that is missing is placed at its table. */
export function indexPositions(toml: string): (path: Path) => Position {
  const { offsets } = new Scanner(toml);
  const offsetOf = (path: Path): number =>
    path.length === 0 ? 0 : (offsets.get(idOf(path)) ?? offsetOf(path.slice(0, -1)));
  return (path) => {
    const before = toml.slice(0, offsetOf(path));
    return { line: before.split("\n").length, column: before.length - before.lastIndexOf("\n") };
  };
}
