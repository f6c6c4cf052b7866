import { parse as parseCookies } from "hono/utils/cookie";
import { asName, valueAt } from "../util/json.ts";
import type { Head } from "./head.ts";

/** A place in a request. */
export interface Source {
  readonly kind: "header" | "cookie" | "query" | "body";
  /** The name of the header, cookie or parameter, or for `body` a JSON pointer. */
  readonly name: string;
}

export function readSource(
  { kind, name }: Source,
  { headers, url }: Head,
  body?: unknown,
): unknown {
  switch (kind) {
    case "header":
      return headers.get(name);
    case "cookie":
      // Caches keep it, and a part of a string keeps all of it in memory.
      return structuredClone(parseCookies(headers.get("cookie") ?? "", name)[name]);
    case "query":
      return url.searchParams.get(name);
    case "body":
      return valueAt(body, name);
  }
}

/** The value of the first source that is present. */
export function readSources(
  sources: readonly Source[] | undefined,
  head: Head,
  body?: unknown,
): string | undefined {
  for (const source of sources ?? []) {
    const value = asName(readSource(source, head, body));
    if (value !== undefined) return value;
  }
  return undefined;
}

/** A copy of the request's headers and query without the sources. The rest keeps its spelling. */
export function withoutSources(
  sources: readonly Source[],
  head: Head,
): { headers: Headers; search: string } {
  const headers = new Headers(head.headers);
  let { search } = head.url;
  for (const { kind, name } of sources) {
    if (kind === "header") headers.delete(name);
    if (kind === "query" && head.url.searchParams.has(name)) {
      const pairs = search.slice(1).split("&");
      const kept = pairs.filter((pair) => !new URLSearchParams(`&${pair}`).has(name));
      search = kept.length > 0 ? `?${kept.join("&")}` : "";
    }
    if (kind === "cookie") {
      const pairs = headers.get("cookie")?.split(";") ?? [];
      const kept = pairs.filter((pair) => pair.split("=", 1)[0]?.trim() !== name);
      if (kept.length > 0) headers.set("cookie", kept.join(";"));
      else headers.delete("cookie");
    }
  }
  return { headers, search };
}
