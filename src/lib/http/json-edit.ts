import { skipString } from "./json-body.ts";

interface Span {
  readonly start: number;
  readonly end: number;
}

/** Where the value of `key` lies, in the object that opens at or after `from`. */
function findMember(text: string, from: number, key: string): Span | undefined {
  let depth = 0;
  let isWanted = false;
  let start: number | undefined;
  for (let at = from; at < text.length; at++) {
    const char = text[at];
    if (char === '"') {
      const end = skipString(text, at);
      if (depth === 1 && start === undefined) isWanted = JSON.parse(text.slice(at, end)) === key;
      at = end - 1;
    } else if (char === "{" || char === "[") {
      depth++;
    } else if (char === ":" && depth === 1) {
      start = at + 1;
    } else if (char === "," || char === "}" || char === "]") {
      if (depth === 1 && isWanted && start !== undefined) {
        const value = text.slice(start, at);
        return { start: at - value.trimStart().length, end: start + value.trimEnd().length };
      }
      if (depth === 1) start = undefined;
      if (char !== "," && --depth === 0) break;
    }
  }
  return undefined;
}

function setWithin(text: string, object: Span, path: readonly string[], value: unknown): string {
  const [key, ...rest] = path;
  const nested = (): string =>
    JSON.stringify(path.reduceRight((inner, name) => ({ [name]: inner }), value));
  const splice = (start: number, end: number, json: string): string =>
    text.slice(0, start) + json + text.slice(end);
  if (key === undefined || text[object.start] !== "{")
    return splice(object.start, object.end, nested());

  const member = findMember(text, object.start, key);
  if (member) return setWithin(text, member, rest, value);
  const isEmpty = text.slice(object.start + 1, object.end - 1).trim() === "";
  return splice(object.end - 1, object.end - 1, (isEmpty ? "" : ",") + nested().slice(1, -1));
}

/**
 * Sets one member of a valid JSON object, and leaves every other byte as it was. Parsing and
 * writing it again would round large integers, such as a seed.
 */
export function setMember(text: string, path: readonly string[], value: unknown): string {
  return setWithin(text, { start: text.indexOf("{"), end: text.lastIndexOf("}") + 1 }, path, value);
}

/** The value of one member of a valid JSON object, as it is written. */
export function memberText(text: string, key: string): string | undefined {
  const member = findMember(text, 0, key);
  return member && text.slice(member.start, member.end);
}

/** Edits each item of an object's member, which is a list that has some. */
export function editItems(
  text: string,
  key: string,
  edit: (item: string, index: number) => string,
): string {
  const member = findMember(text, 0, key);
  if (!member) return text;
  const items = itemTexts(text.slice(member.start, member.end)).map(edit);
  return `${text.slice(0, member.start)}[${items.join(",")}]${text.slice(member.end)}`;
}

/** The items of a valid JSON array that has some, as they are written. */
export function itemTexts(text: string): string[] {
  const items: string[] = [];
  let depth = 0;
  let start = text.indexOf("[") + 1;
  for (let at = start; at < text.length; at++) {
    const char = text[at];
    if (char === '"') {
      at = skipString(text, at) - 1;
    } else if (depth === 0 && (char === "," || char === "]")) {
      items.push(text.slice(start, at).trim());
      start = at + 1;
    } else if (char === "{" || char === "[") {
      depth++;
    } else if (char === "}" || char === "]") {
      depth--;
    }
  }
  return items;
}
