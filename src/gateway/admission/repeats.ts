import type { RequestMatch } from "../../core/limits/descriptor.ts";
import type { Repeatable } from "../../core/limits/refusal-cache.ts";
import { declaredLength, type Head } from "../../lib/http/head.ts";
import type { Refusal } from "../../lib/http/refusal.ts";
import { setBounded } from "../../lib/util/bounded-map.ts";
import type { RequestLogFields } from "../../lib/util/log.ts";
import type { Policy, Route } from "../../policy/policy.ts";
import { refuseBody } from "../request/body.ts";
import type { Arrival } from "../request/inbound.ts";
import type { RequestNotes } from "../request/notes.ts";
import type { Wording } from "../request/reply.ts";
import { inBackground, type Background } from "../request/scope.ts";
import { headFactReaders, type ReadFacts } from "../routing/head-facts.ts";
import type { Operation } from "../routing/operation.ts";
import { candidatesFor } from "../routing/routing.ts";
import { recordRefused } from "../telemetry/request.ts";
import type { Telemetry } from "../telemetry/telemetry.ts";

export const REPEATS_MAX = 512;
const FACTS_CHARS_MAX = 4096;
/** A wording's wait does not count down. It is used for this long, or for a tenth of a longer wait. */
const WORDING_MS = 100;
const WORDING_MS_MAX = 1000;

/** A refusal that the limiter can repeat, as one request was given it. */
export interface Worded extends Required<Repeatable> {
  readonly refusal: Refusal;
  readonly wording: Wording;
  readonly notes: RequestNotes;
  readonly logFields: RequestLogFields;
  /** Whether a limit that the policy does not show may turn on the path. */
  readonly isByPath: boolean;
  /** When the caller's credential must be checked again. */
  readonly trustedUntilMs: number;
}

interface Repeat extends Worded {
  readonly path: string;
  readonly fromMs: number;
  readonly untilMs: number;
}

/**
 * Answers a flood from its heads alone. It decides nothing: it keeps the wording of a refusal under
 * the facts that led to it, and sends that again for as long as the limiter would refuse again.
 */
export class Repeats {
  readonly #policy: Policy;
  readonly #telemetry: Telemetry;
  readonly #repeats = new Map<string, Repeat>();
  #readers: Map<Route, ReadFacts> | undefined;
  #lastUntilMs = 0;

  constructor(policy: Policy, telemetry: Telemetry) {
    this.#policy = policy;
    this.#telemetry = telemetry;
  }

  /** Whether a flood is under way. If not, no request need be looked at. */
  hasAny(nowMs: number): boolean {
    if (this.#repeats.size > 0 && nowMs >= this.#lastUntilMs) this.#repeats.clear();
    return this.#repeats.size > 0;
  }

  keep(head: Head, { route, match }: Operation, nowMs: number, worded: Worded): void {
    // An earlier route may take the next request, by a fact that only it reads.
    if (route !== this.#firstRoute(match)) return;
    const facts = this.#factsOf(head, match, route);
    if (facts === undefined || facts.length > FACTS_CHARS_MAX) return;
    const { retryAfterMs = Infinity } = worded.refusal.details;
    const lifetimeMs = Math.min(Math.max(WORDING_MS, retryAfterMs / 10), WORDING_MS_MAX);
    const untilMs = Math.min(nowMs + lifetimeMs, worded.trustedUntilMs);
    this.#lastUntilMs = Math.max(this.#lastUntilMs, untilMs);
    const repeat = { ...worded, path: match.path, fromMs: nowMs, untilMs };
    setBounded(this.#repeats, facts, repeat, REPEATS_MAX);
  }

  /** Refuses and counts a request that is like one just refused. Any other takes the usual way. */
  refuse(
    head: Arrival,
    match: RequestMatch,
    background: Background,
    nowMs: number,
  ): Response | undefined {
    const route = this.#firstRoute(match);
    const facts = route && this.#factsOf(head, match, route);
    const repeat = facts === undefined ? undefined : this.#repeats.get(facts);
    if (!route || !repeat || nowMs < repeat.fromMs || nowMs >= repeat.untilMs) return undefined;
    const isAlike =
      (!repeat.isByPath || repeat.path === match.path) &&
      !refuseBody(head.request, declaredLength(head.headers), route.bodyBytesMax) &&
      !this.#telemetry.tenants.isDebugged(repeat.notes.tenant, nowMs);
    if (!isAlike || !repeat.refusesAgain(nowMs)) return undefined;

    const id = crypto.randomUUID();
    const traceparent = head.headers.get("traceparent");
    recordRefused(this.#telemetry, {
      id,
      startedAtMs: nowMs,
      notes: { ...repeat.notes, traceparent, decidedAtMs: nowMs },
      logFields: repeat.logFields,
      interruption: undefined,
      outcome: repeat.refusal.code,
      waitUntil: (work) => inBackground(background, work),
    });
    return repeat.wording(id);
  }

  #firstRoute(match: RequestMatch): Route | undefined {
    return candidatesFor(this.#policy, match)[0];
  }

  #factsOf(head: Head, match: RequestMatch, route: Route): string | undefined {
    return (this.#readers ??= headFactReaders(this.#policy)).get(route)?.(head, match);
  }
}
