import { declaredLength } from "../../lib/http/head.ts";
import { removeHopByHop } from "../../lib/http/hop-by-hop.ts";
import { memoryBudget } from "../../lib/util/byte-budget.ts";
import { Pieces } from "../../lib/util/bytes.ts";
import { MIB } from "../../lib/util/units.ts";
import type { CacheSettings } from "../../policy/policy.ts";
import type { RequestContext } from "../proxy/context.ts";
import type { BodyRecorder } from "../proxy/deliver-plain.ts";
import type { Scope } from "../request/scope.ts";
import { freshnessOf, type Unstorable } from "./freshness.ts";
import { varyOf } from "./key.ts";
import { isHeadTooLarge, type Storable } from "./store.ts";

export const CACHED_BODY_BYTES_MAX = MIB;

/** Headers that describe one exchange or one caller's allowance, or that are worked out anew. */
const NEVER_STORED =
  /^(?:sluice-|(?:x-)?rate-?limit|(?:age|content-length|x-request-id|cf-ray|traceparent|tracestate|server-timing|authentication-info)$)/;

/** What is to be stored of an upstream's answer, or why nothing is. */
export function storableOf(
  answer: Response,
  settings: CacheSettings,
  { presetHeaders = [] }: RequestContext,
  nowMs: number,
): Storable | Unstorable {
  const freshness = freshnessOf(answer, settings, nowMs);
  if (typeof freshness === "string") return freshness;
  const vary = varyOf(answer.headers);
  if (!vary) return "vary";
  // Hono merges those into a handler's answer, and the middleware sets them again for each hit.
  const isPreset = (name: string, value: string): boolean =>
    presetHeaders.some((it) => it[0] === name && it[1] === value);
  const headers = [...removeHopByHop(new Headers(answer.headers))].filter(
    ([name, value]) => !NEVER_STORED.test(name) && !isPreset(name, value),
  );
  const head = { ...freshness, status: answer.status, statusText: answer.statusText, headers };
  if (isHeadTooLarge(head) || (declaredLength(answer.headers) ?? 0) > CACHED_BODY_BYTES_MAX)
    return "too-large";
  return { head, vary, keepMsMax: settings.ttlMs + settings.staleMs };
}

/**
 * Copies a body as it goes to its client, and hands it to `store` if all of it came. The copy takes
 * only spare memory, and is given up as soon as a request needs that.
 */
export function recordBody(
  scope: Scope,
  tenant: string,
  store: (body: Uint8Array) => Promise<unknown>,
): BodyRecorder {
  const share = memoryBudget.share(tenant);
  let pieces: Pieces | undefined = new Pieces();
  const giveUp = scope.defer(() => {
    if (pieces) share.release();
    pieces = undefined;
  });
  share.setEvictable(giveUp);
  scope.keepRenewing(() => share.renew(Date.now()));
  return {
    add(chunk) {
      if (!pieces) return;
      const bytes = pieces.length + chunk.length;
      // Joining the pieces copies them once more.
      const fits =
        bytes <= CACHED_BODY_BYTES_MAX &&
        share.hasSpareRoom() &&
        share.resize(2 * bytes, Date.now());
      // An app's handler may use its buffer again.
      if (fits) pieces.add(chunk.slice());
      else giveUp();
    },
    end() {
      if (!pieces) return;
      const body = pieces.take();
      pieces = undefined;
      share.setEvictable(undefined);
      scope.waitUntil(store(body).finally(() => share.release()));
    },
  };
}
