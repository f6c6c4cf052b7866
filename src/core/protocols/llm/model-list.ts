import { asName, isRecord, type JsonRecord } from "../../../lib/util/json.ts";
import { compilePattern } from "../../../lib/util/pattern.ts";

/** A plan's `models`. Absent where it has every model. */
export type ModelPatterns = readonly string[] | undefined;

/** Finds a fine-tune's mark in the ids of OpenAI and Mistral, Azure, Google and Fireworks. */
const FINE_TUNE_ID =
  /(?:^|[:.])ft[:-]|^(?:tunedModels|projects|endpoints)\/|^accounts\/(?!fireworks\/)/;
const PRIVATE_OWNER = /^(?:org|user)[-_]/;

function idOf(entry: unknown): string {
  const id = isRecord(entry) ? (entry.id ?? entry.name ?? entry.slug) : entry;
  return (asName(id) ?? "")
    .replace(/^(?:publishers\/google\/)?models\//, "")
    .replace(/^publishers\/([^/]+)\/models\//, "$1/");
}

/**
 * Whether an entry is marked as a fine-tune. vLLM gives an adapter a `parent`, Azure a `fine_tune`,
 * Mistral a `job`, and Vertex AI a project's `name`.
 */
function isMarkedAsFineTune(entry: unknown): boolean {
  if (!isRecord(entry)) return false;
  const { name, parent, fine_tune: fineTune, job, owned_by: owner } = entry;
  if (asName(name)?.startsWith("projects/")) return true;
  return Boolean(parent ?? fineTune ?? job) || PRIVATE_OWNER.test(asName(owner) ?? "");
}

/**
 * Whether a plan's tenants may learn of a model. A fine-tune needs a pattern that is meant for it,
 * which neither `*` nor its base model's `gpt-4o*` is.
 */
export function isShown(patterns: ModelPatterns, entry: unknown, id = idOf(entry)): boolean {
  const matching = patterns?.filter((pattern) => compilePattern(pattern)(id));
  if (FINE_TUNE_ID.test(id))
    return matching?.some((pattern) => FINE_TUNE_ID.test(pattern.replace(/^\*+/, ""))) ?? false;
  if (isMarkedAsFineTune(entry)) return matching?.some((pattern) => /[^*]/.test(pattern)) ?? false;
  return matching === undefined || matching.length > 0;
}

/** Hides a fine-tune's owner, which is the operator's organization. */
export function withoutOwner(entry: unknown): unknown {
  const isOwned =
    isRecord(entry) &&
    "owned_by" in entry &&
    (FINE_TUNE_ID.test(idOf(entry)) || isMarkedAsFineTune(entry));
  return isOwned ? { ...entry, owned_by: "system" } : entry;
}

export function shownAmong(patterns: ModelPatterns, entries: readonly unknown[]): unknown[] {
  return entries.filter((entry) => isShown(patterns, entry)).map(withoutOwner);
}

function endsOf(entries: readonly unknown[]): JsonRecord {
  return { first_id: idOf(entries[0]) || null, last_id: idOf(entries.at(-1)) || null };
}

/**
 * Filters a list of models. Servers put the models in `data`, in `models`, in both, or in a bare
 * array.
 */
export function filterList(patterns: ModelPatterns, list: JsonRecord | unknown[]): unknown {
  if (Array.isArray(list)) return shownAmong(patterns, list);
  const filtered = Object.fromEntries(
    Object.entries(list).map(([key, value]) => [
      key,
      Array.isArray(value) ? shownAmong(patterns, value) : value,
    ]),
  );
  const { data } = filtered;
  return "last_id" in list && Array.isArray(data) ? { ...filtered, ...endsOf(data) } : filtered;
}

/**
 * How a provider pages its models. A filtered page of its own could be empty, which ends or breaks
 * its SDKs' iterators, and its cursors could name a hidden model. So the gateway reads all of the
 * provider's pages, and cuts new ones from what may be shown.
 */
export interface Paging {
  /** The members that may hold the models. */
  readonly members: readonly string[];
  /** The caller's parameters that `cut` reads, and the provider does not get. */
  readonly parameters: readonly string[];
  /** The parameters for the provider's largest page: the first, or the one after `page`, if any. */
  ask(page?: JsonRecord): Record<string, string> | undefined;
  /** The page that the caller asked for. */
  cut(models: readonly unknown[], asked: URLSearchParams, member: string): JsonRecord;
}

const PAGE_SIZE_MAX = "1000";

function sizeOf(written: string | null, standard: number): number {
  const size = Number(written);
  return Number.isInteger(size) && size > 0 ? size : standard;
}

/** Where a page begins. After a model that has since gone, there is nothing. */
function indexAfter(models: readonly unknown[], id: string | null): number {
  return id ? models.findIndex((entry) => idOf(entry) === id) + 1 || models.length : 0;
}

const anthropic: Paging = {
  members: ["data"],
  parameters: ["limit", "after_id", "before_id"],
  ask(page): Record<string, string> | undefined {
    if (!page) return { limit: PAGE_SIZE_MAX };
    const last = page.has_more === true ? asName(page.last_id) : undefined;
    return last === undefined ? undefined : { limit: PAGE_SIZE_MAX, after_id: last };
  },
  cut(models, asked) {
    const size = sizeOf(asked.get("limit"), 20);
    const before = asked.get("before_id");
    const beforeIndex = models.findIndex((entry) => idOf(entry) === before);
    const rest = before
      ? models.slice(0, Math.max(0, beforeIndex))
      : models.slice(indexAfter(models, asked.get("after_id")));
    const data = before ? rest.slice(-size) : rest.slice(0, size);
    return { data, has_more: rest.length > size, ...endsOf(data) };
  },
};

const gemini: Paging = {
  members: ["models", "tunedModels", "publisherModels"],
  parameters: ["pageSize", "pageToken", "page_size", "page_token"],
  ask(page): Record<string, string> | undefined {
    if (!page) return { pageSize: PAGE_SIZE_MAX };
    const pageToken = asName(page.nextPageToken);
    return pageToken === undefined ? undefined : { pageSize: PAGE_SIZE_MAX, pageToken };
  },
  cut(all, asked, member) {
    const size = sizeOf(asked.get("pageSize") ?? asked.get("page_size"), 50);
    const rest = all.slice(indexAfter(all, asked.get("pageToken") ?? asked.get("page_token")));
    const models = rest.slice(0, size);
    return {
      [member]: models,
      nextPageToken: rest.length > size ? idOf(models.at(-1)) : undefined,
    };
  },
};

/** Each protocol's paging. OpenAI's list is one page. */
export const PAGING: Readonly<Record<string, Paging | undefined>> = { anthropic, gemini };
