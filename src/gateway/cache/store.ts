import { toHeaderValue } from "../../lib/http/head.ts";
import { digest } from "../../lib/util/digest.ts";
import { KIB } from "../../lib/util/units.ts";
import { SMALL_BODY_BYTES_MAX } from "../proxy/deliver-plain.ts";
import type { Freshness } from "./freshness.ts";
import type { CacheKey } from "./key.ts";

/*
 * Answers in the platform's Cache API. A named cache is apart from the one that `fetch` reads and
 * fills. The API sees only opaque bytes under a digest, so that its own rules on headers never apply.
 */

const CACHE_NAME = "sluicegate-1";
const RECORD_HEADER = "sluice-record";
/** The most that an answer's headers may take, as they are stored. */
export const CACHED_HEAD_BYTES_MAX = 12 * KIB;

/** An answer without its body. */
export interface StoredHead extends Freshness {
  readonly status: number;
  readonly statusText: string;
  readonly headers: [string, string][];
}

export interface StoredAnswer extends StoredHead {
  readonly body: ArrayBuffer | ReadableStream;
  readonly bodyBytes: number;
}

/** Stands under a primary key in place of answers that vary. Once it is gone, none of them can be found. */
interface VariantIndex {
  readonly vary: readonly string[];
  readonly id: string;
}

type StoredRecord = VariantIndex | (StoredHead & Pick<StoredAnswer, "bodyBytes">);

export type Miss = "uri-miss" | "vary-miss";

const encodeRecord = (record: object): string => toHeaderValue(JSON.stringify(record));

export function isHeadTooLarge(head: StoredHead): boolean {
  return encodeRecord(head).length > CACHED_HEAD_BYTES_MAX;
}

/** Lets go of an answer that will not be delivered. */
export function discardStored({ body }: { readonly body: unknown }): void {
  if (body instanceof ReadableStream && !body.locked) body.cancel().catch(() => {});
}

async function urlOf(key: CacheKey, index?: VariantIndex): Promise<string> {
  const variant = index ? `${index.id}${key.variant(index.vary)}` : "";
  return `${key.origin}/_sluice/cache/${await digest(key.primary + variant)}`;
}

async function read(cache: Cache, url: string): Promise<[StoredRecord, Response] | []> {
  const response = await cache.match(url);
  if (!response) return [];
  const record = decodeURIComponent(response.headers.get(RECORD_HEADER) ?? "");
  return [JSON.parse(record) as StoredRecord, response];
}

function write(
  cache: Cache,
  url: string,
  record: StoredRecord,
  keepMs: number,
  body: Uint8Array = new Uint8Array(),
): Promise<void> {
  const headers = {
    "cache-control": `max-age=${Math.ceil(keepMs / 1000)}, no-transform`,
    "content-type": "application/octet-stream",
    "content-length": String(body.length),
    [RECORD_HEADER]: encodeRecord(record),
  };
  return cache.put(url, new Response(body as Uint8Array<ArrayBuffer>, { headers }));
}

/** Finds a request's answer, however old. A small body is read at once, so that a broken one is a miss. */
export async function findAnswer(key: CacheKey): Promise<StoredAnswer | Miss> {
  const cache = await caches.open(CACHE_NAME);
  let [record, response] = await read(cache, await urlOf(key));
  if (!record || !response) return "uri-miss";
  if ("vary" in record) {
    discardStored(response);
    [record, response] = await read(cache, await urlOf(key, record));
  }
  if (!record || !response || "vary" in record) return "vary-miss";
  if (record.bodyBytes > SMALL_BODY_BYTES_MAX && response.body)
    return { ...record, body: response.body };
  const body = await response.arrayBuffer();
  if (body.byteLength !== record.bodyBytes) throw new Error("A stored body has lost its end");
  return { ...record, body };
}

/** An answer that is ready to be stored. */
export interface Storable {
  readonly head: StoredHead;
  readonly vary: readonly string[];
  /** How long any answer of its route may be of use. */
  readonly keepMsMax: number;
}

export async function storeAnswer(
  key: CacheKey,
  { head, vary, keepMsMax }: Storable,
  body: Uint8Array,
): Promise<void> {
  const cache = await caches.open(CACHE_NAME);
  const url = await urlOf(key);
  const record = { ...head, bodyBytes: body.length };
  const keepMs = head.staleUntilMs - Date.now();
  if (keepMs <= 0) return;
  if (vary.length === 0) return write(cache, url, record, keepMs, body);

  const [known, response] = await read(cache, url);
  if (response) discardStored(response);
  const isAlike = known && "vary" in known && known.vary.join() === vary.join();
  const index = isAlike ? known : { vary, id: crypto.randomUUID() };
  await write(cache, await urlOf(key, index), record, keepMs, body);
  await write(cache, url, index, keepMsMax);
}

/** Forgets what is stored under a primary key, with all of its variants. */
export async function forgetAnswers(key: CacheKey): Promise<void> {
  const cache = await caches.open(CACHE_NAME);
  await cache.delete(await urlOf(key));
}
