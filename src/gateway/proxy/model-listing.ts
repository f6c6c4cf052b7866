import {
  filterList,
  isShown,
  PAGING,
  shownAmong,
  withoutOwner,
  type ModelPatterns,
  type Paging,
} from "../../core/protocols/llm/model-list.ts";
import { readBodyStart, withBody } from "../../lib/http/body-start.ts";
import { toBytes } from "../../lib/util/bytes.ts";
import { isRecord, parseJson, type JsonRecord } from "../../lib/util/json.ts";
import { MIB } from "../../lib/util/units.ts";
import type { Admission } from "../admission/admission.ts";
import { NO_SUCH_MODEL } from "../admission/quote.ts";
import { Withheld, type Outbound, type Send } from "./outbound.ts";

export const LIST_BYTES_MAX = 4 * MIB;
export const LIST_PAGES_MAX = 20;

/** What cannot be filtered is not passed on. The caller is told that the upstream failed. */
async function readJson(response: Response, signal: AbortSignal): Promise<JsonRecord | unknown[]> {
  const { text, isWhole } = await readBodyStart(response, LIST_BYTES_MAX, signal);
  const json = isWhole ? parseJson(text) : undefined;
  if (isRecord(json) || Array.isArray(json)) return json;
  throw new Error(`The models did not come as JSON of at most ${LIST_BYTES_MAX} bytes`);
}

/** Each plan has its own answer, so no cache may share one. */
function withJson(response: Response, json: unknown): Response {
  const answer = withBody(response, toBytes(JSON.stringify(json)));
  answer.headers.set("cache-control", "private, no-cache");
  return answer;
}

async function listInPages(
  send: (page: Outbound) => ReturnType<Send>,
  outbound: Outbound,
  paging: Paging,
  patterns: ModelPatterns,
): ReturnType<Send> {
  const asked = new URLSearchParams(outbound.search);
  const others = [...asked].filter(([name]) => !paging.parameters.includes(name));
  const shown: unknown[] = [];
  let member: string | undefined;
  let cursor = paging.ask();
  for (let pages = 1; pages <= LIST_PAGES_MAX; pages++) {
    const query = new URLSearchParams([...others, ...Object.entries(cursor ?? {})]);
    const headers = new Headers(outbound.headers);
    const response = await send({ ...outbound, headers, search: `?${query.toString()}` });
    if (response instanceof Withheld || !response.ok) return response;
    const page = await readJson(response, outbound.signal);
    member ??= paging.members.find((name) => name in page);
    if (Array.isArray(page) || member === undefined)
      return withJson(response, filterList(patterns, page));
    const entries = page[member];
    if (Array.isArray(entries)) shown.push(...shownAmong(patterns, entries));
    const next = paging.ask(page);
    const isRepeat = JSON.stringify(next) === JSON.stringify(cursor);
    // The app's handlers can be run once only.
    if (!next || isRepeat || outbound.upstream.isHost)
      return withJson(response, paging.cut(shown, asked, member));
    cursor = next;
  }
  throw new Error(`The list of models has more than ${LIST_PAGES_MAX} pages`);
}

/** Sends a request for models, and answers with those of the caller's plan alone. */
export async function listWithinPlan(
  send: Send,
  outbound: Outbound,
  admission: Admission,
): ReturnType<Send> {
  const { route, description } = admission.priced.operation;
  const model = description.catalog?.model;
  const patterns = admission.priced.plan?.models;
  const paging = patterns && model === undefined ? PAGING[route.protocol] : undefined;
  if (paging) return listInPages((page) => send(page, admission), outbound, paging, patterns);

  const response = await send(outbound, admission);
  if (response instanceof Withheld || !response.ok) return response;
  const json = await readJson(response, outbound.signal);
  const isList = Array.isArray(json) || Array.isArray(json.data ?? json.models);
  if (model === undefined || isList) return withJson(response, filterList(patterns, json));
  if (isShown(patterns, json, model)) return withJson(response, withoutOwner(json));
  const { body, contentType } = description.errorFormat.refusal(NO_SUCH_MODEL, outbound.requestId);
  return new Response(body, { status: 404, headers: { "content-type": contentType } });
}
