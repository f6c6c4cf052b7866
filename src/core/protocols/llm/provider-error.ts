import { concat, toBytes, toText } from "../../../lib/util/bytes.ts";
import { isRecord, parseJson, valueAt } from "../../../lib/util/json.ts";
import type { StreamEvent } from "../../streams/event.ts";
import { isKnownRequestHeader } from "./provider-headers.ts";

/* A provider writes its errors for the owner of the account, and a tenant is not that owner. */

const REDACTED = "[redacted]";
/**
 * The shortest secret that is redacted. A shorter value, such as "true", would be found where it is
 * not meant.
 */
const SECRET_CHARS_MIN = 8;

const ACCOUNT_IDS = new RegExp(
  [
    // Keys, whole or masked.
    /\b(?:sk|ak|xai|gsk|csk|hf|fw|pplx|nvapi)[-_](?=[\w-]{0,24}[A-Z\d])[\w-]{12,}(?![\w*-])/,
    /\bAIza[\w-]{20,}/,
    /(?:\b[\w-]{1,32}|(?<!\*))\*{4,256}\w{2,32}/,
    // Ids that say what they are.
    /\b(?:org-|proj_|wrkspc_)[\w-]+/,
    /\b(?:org|user|team|acct)[-_](?=[a-z]{0,24}[A-Z\d])[A-Za-z\d]{16,}/,
    /(?<=\b(?:projects\/|subscriptions\/|project_number:|api_key:))[\w-]{4,}/,
    /\barn:aws[\w:/.@+=-]+/,
    // Others, by the word before them.
    /(?<=\b(?:[Oo]rganization|[Pp]roject|[Ww]orkspace|[Aa]ccount|[Tt]eam|[Ss]ubscription)(?: ID)?:? [("'`]?)(?=[A-Za-z]{0,32}[\d_-])[\w-]{6,}/,
  ]
    .map(({ source }) => source)
    .join("|"),
  "g",
);

const WITHHELD = new Map([
  [401, "The provider refused the gateway's own credentials. Yours are not at fault."],
  [402, "The gateway's account at the provider cannot pay for this call."],
  [403, "The provider does not allow the gateway this call."],
  [429, "The gateway has reached a limit at the provider."],
]);
const ABOUT_ACCOUNT =
  /account|billing|budget|consumer|credit|key|organi[sz]ation|project|subscription|team|tier|user|workspace/i;
/** Finds the wait in a message, from where some clients take it. */
const WAIT = /\b(?:try again|retry) (?:in|after) (?:\d[\d.]{0,16} ?[a-z]{1,12}){1,3}/i;

/** What clients and the scheduler tell one error from another by. */
const KEPT_MEMBERS =
  /^(?:\d*|error|type|code|status|param|request_id|details|@type|reason|error_code|retryDelay|violations|quotaId)$/;
const TEXT_MEMBERS = new Set(["", "error", "message", "detail"]);
const CODE = /^[\w@./-]{1,100}$/;

/** What the policy sends an upstream that a tenant must not learn, the longest first. */
export function secretsOf(upstream: {
  headers: readonly (readonly [string, string])[];
  origin: string | undefined;
  basePath: string;
}): string[] {
  const { headers, origin, basePath } = upstream;
  const values = headers
    .filter(([name]) => !isKnownRequestHeader(name.toLowerCase()))
    .map(([, value]) => value.replace(/^(?:bearer|basic)\s+/i, ""));
  // A gateway's path, or a host at Azure, can hold the account's id.
  const address = origin === undefined ? [] : [new URL(origin).host + basePath];
  return [...values, ...address]
    .filter(({ length }) => length >= SECRET_CHARS_MIN)
    .toSorted((a, b) => b.length - a.length);
}

const replaceId = (text: string, id: string): string => text.replaceAll(id, REDACTED);

function redactText(text: string, secrets: readonly string[]): string {
  return secrets.reduce(replaceId, text).replace(ACCOUNT_IDS, REDACTED);
}

/** An error's body without keys and account ids. One that has none keeps its spelling. */
export function redactError(text: string, secrets: readonly string[] = []): string {
  const json = parseJson(text);
  if (json === undefined) return redactText(text, secrets);
  const redacted = JSON.stringify(json, (_, value: unknown) =>
    typeof value === "string" ? redactText(value, secrets) : value,
  );
  return redacted === JSON.stringify(json) ? text : redacted;
}

/** What is sent in place of a stream's event, if that is an error which names the account. */
export function redactErrorEvent({ json, bytes }: StreamEvent): Uint8Array | undefined {
  if (!isRecord(json)) return undefined;
  const error = json.error ?? (isRecord(json.response) ? json.response.error : undefined);
  if (!error && json.type !== "error") return undefined;
  // The rest of a failed response is the caller's own.
  const said = JSON.stringify(isRecord(json.response) ? error : json) ?? "";
  const ids = said.match(ACCOUNT_IDS);
  return ids ? toBytes(ids.reduce(replaceId, toText(bytes))) : undefined;
}

/** Finds an error among an event's first members, where providers put it. */
const LEADING_ERROR = /^[^]*?"error"\s*:\s*(?:\{(?:[ !#-|~]|"(?:[^"\\]|\\.)*")*|"(?:[^"\\]|\\.)*")/;
const START_BYTES = 8 * 1024;

/** The start of an event that passes in pieces, with the account's ids out of any error in it. */
export function redactErrorStart(start: Uint8Array): Uint8Array {
  const text = LEADING_ERROR.exec(toText(start.subarray(0, START_BYTES)))?.[0] ?? "";
  const ids = text.slice(text.indexOf('"error"')).match(ACCOUNT_IDS);
  if (!ids) return start;
  return concat([toBytes(ids.reduce(replaceId, text)), start.subarray(toBytes(text).length)]);
}

/**
 * Withholds an error about the provider account. It keeps only its shape and its codes, as its
 * words can name a project, a person or a balance in any way. Any other is returned as it is.
 */
export function withholdAccountError(status: number, text: string): string {
  const withheld = WITHHELD.get(status);
  if (withheld === undefined || (status === 429 && !ABOUT_ACCOUNT.test(text))) return text;
  const wait = WAIT.exec(text)?.[0].toLowerCase();
  const message = wait === undefined ? withheld : `${withheld} Please ${wait}.`;
  const json = parseJson(text);
  if (json === undefined) return message;
  return JSON.stringify(json, (key, value: unknown) => {
    if (TEXT_MEMBERS.has(key) && (typeof value === "string" || !KEPT_MEMBERS.test(key)))
      return message;
    const isCode = typeof value !== "string" || (CODE.test(value) && !/^\d+$/.test(key));
    return KEPT_MEMBERS.test(key) && isCode ? value : undefined;
  });
}

/** The provider's own word for an error, such as `context_length_exceeded`. */
export function errorCodeOf(text: string): string | undefined {
  const json = parseJson(text);
  const error = valueAt(json, "/error") ?? valueAt(json, "/0/error") ?? json;
  return ["/details/0/reason", "/code", "/status", "/type"]
    .map((pointer) => valueAt(error, pointer))
    .find((code): code is string => typeof code === "string" && /^[a-z_]{1,64}$/i.test(code));
}
