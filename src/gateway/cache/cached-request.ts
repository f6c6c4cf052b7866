import { CACHE } from "../../core/metrics/catalog.ts";
import { describeError, Refusal } from "../../lib/http/refusal.ts";
import type { CacheSettings } from "../../policy/policy.ts";
import { metrics } from "../../runtime/reporter.ts";
import { admit } from "../admission/admit.ts";
import { interrupted } from "../admission/attempt.ts";
import { declined } from "../admission/limit-refusal.ts";
import type { StalePlan } from "../admission/limiter.ts";
import type { RequestContext } from "../proxy/context.ts";
import { deliver, type Delivered } from "../proxy/deliver.ts";
import type { BodyRecorder } from "../proxy/deliver-plain.ts";
import type { Chosen } from "../proxy/fallbacks.ts";
import { untried } from "../proxy/retries.ts";
import { discard } from "../proxy/send.ts";
import type { Operation } from "../routing/operation.ts";
import { cacheStatus, deliverStored } from "./deliver-stored.ts";
import { bypassesCache, isAcceptable, type Unstorable } from "./freshness.ts";
import { cacheKeyOf, type CacheKey } from "./key.ts";
import { recordBody, storableOf } from "./recording.ts";
import {
  discardStored,
  findAnswer,
  forgetAnswers,
  storeAnswer,
  type Miss,
  type Storable,
  type StoredAnswer,
} from "./store.ts";

/** How long a request waits for the Cache API, before it goes on without it. */
export const CACHE_WAIT_MS_MAX = 1000;
const SAFE_METHODS = ["GET", "HEAD", "OPTIONS", "TRACE"];

type Served = Pick<Delivered, "response"> | StalePlan;
type TryTargets = (context: RequestContext, operation: Operation) => Promise<Chosen | StalePlan>;
/** Why a request went to the upstream, in the words of RFC 9211. */
type Forwarded = Miss | "miss" | "stale" | "request" | "method" | "bypass";

/** Whether the upstream gave no useful answer. A refusal by the caller's own limits is not that. */
function isOutage({ kind, answer, outcome }: Chosen): boolean {
  const { status } = answer;
  return (
    kind === "shed" ||
    (outcome !== undefined && (status >= 500 || status === 429 || status === 408))
  );
}

/** One request to a route that has a `cache`. */
export class CachedRequest {
  readonly #context: RequestContext;
  readonly #operation: Operation;
  readonly #settings: CacheSettings;

  constructor(context: RequestContext, operation: Operation, settings: CacheSettings) {
    this.#context = context;
    this.#operation = operation;
    this.#settings = settings;
  }

  /** Answers from the cache if it may, and else with what `tryTargets` gets. */
  async serve(tryTargets: TryTargets): Promise<Served> {
    const { inbound, scope } = this.#context;
    const isGet = inbound.method === "GET";
    const isPlain = this.#operation.description.stream === "none";
    const key = isGet && isPlain && !bypassesCache(inbound.headers) ? this.#key() : undefined;
    const found = key ? await this.#find(key, "freshUntilMs") : isGet ? "bypass" : "method";
    if (typeof found !== "string") return this.#admitHit(found, "hit");

    const chosen = await tryTargets(this.#context, this.#operation);
    if (chosen.kind === "stale-plan") return chosen;
    if (key && this.#settings.staleMs > 0 && isOutage(chosen) && !scope.interruption) {
      // Another request may have stored an answer meanwhile, and the old one may have lapsed.
      const old = await this.#find(key, "staleUntilMs");
      if (typeof old !== "string") return this.#standIn(old, chosen);
    }
    return this.#deliverForwarded(chosen, key, found);
  }

  #key(): CacheKey | undefined {
    const { gateway, inbound } = this.#context;
    return cacheKeyOf(gateway.policy, inbound, this.#operation, this.#settings);
  }

  /** The stored answer, if the request accepts it and its time `until` has not passed. */
  async #find(
    key: CacheKey,
    until: "freshUntilMs" | "staleUntilMs",
  ): Promise<StoredAnswer | Forwarded> {
    const { inbound, scope } = this.#context;
    const finding = findAnswer(key);
    const letGo = scope.defer(() => {
      finding.then((it) => typeof it !== "string" && discardStored(it)).catch(() => {});
    });
    const found = (await this.#unlessFailing(finding)) ?? "miss";
    if (typeof found === "string") return found;
    const nowMs = Date.now();
    if (nowMs < found[until] && isAcceptable(inbound.headers, found, nowMs)) return found;
    letGo();
    return nowMs < found[until] ? "request" : "stale";
  }

  /** Charges the tenant's `requests` limits for a stored answer, and delivers it unless they refuse. */
  async #admitHit(stored: StoredAnswer, result: "hit" | "stale"): Promise<Served> {
    const { gateway, scope } = this.#context;
    const operation = this.#operation;
    const [target] = operation.route.targets;
    const admission = await admit(gateway, { ...operation, mode: "cache-hit" }, target, scope);
    if (admission.kind === "stale-plan") return admission;
    if (admission.kind !== "admitted")
      return deliver(this.#context, operation, { ...untried(admission), target, attempts: 0 });
    // A leaky bucket may have held the request back.
    const refusal = scope.interruption
      ? interrupted(scope.interruption, admission.priced)
      : await admission.recheck();
    if (refusal)
      return deliver(this.#context, operation, {
        ...untried(declined(refusal)),
        target,
        attempts: 0,
      });

    this.#count(result);
    const parameters = result === "hit" ? "hit" : "hit; detail=upstream-shed";
    const { limits } = admission.grant;
    return { response: await deliverStored(this.#context, operation, stored, limits, parameters) };
  }

  /** Serves an old answer in place of the upstream's failure. The request is charged once. */
  async #standIn(stored: StoredAnswer, chosen: Chosen): Promise<Served> {
    const { answer, admission, attempts, limits, target } = chosen;
    if (attempts === 0) {
      // A shed request is refunded, and may have been shed before any limit saw it.
      await admission?.abandon();
      return this.#admitHit(stored, "stale");
    }
    discard(answer);
    admission?.endAttempt();
    this.#count("stale");
    this.#context.scope.addToLog({ upstream: target.upstream.name, attempts });
    const status = answer instanceof Refusal ? "" : `; fwd-status=${answer.status}`;
    const parameters = `fwd=stale${status}; detail=upstream-failed`;
    return {
      response: await deliverStored(this.#context, this.#operation, stored, limits, parameters),
    };
  }

  /** Delivers what the upstream said. That is stored if it may be, and drops what it outdates. */
  async #deliverForwarded(
    chosen: Chosen,
    key: CacheKey | undefined,
    why: Forwarded,
  ): Promise<Served> {
    const { answer } = chosen;
    if (answer instanceof Refusal) return deliver(this.#context, this.#operation, chosen);
    this.#count(key ? "miss" : "bypass");
    const storable = key && this.#storable(chosen, answer);
    const isUnstorable = typeof storable === "string";

    const isWrite = !SAFE_METHODS.includes(this.#context.inbound.method) && answer.status < 400;
    // What has since become private, forbidden or gone must not come back in the next outage.
    // A fallback's answer is part of an outage, and says nothing of that.
    const isWithdrawn =
      isUnstorable &&
      !chosen.target.isFallback &&
      (why === "stale" || why === "request") &&
      answer.status !== 304 &&
      !isOutage(chosen);
    const outdated = isWrite ? this.#key() : isWithdrawn && key;
    if (outdated) await this.#unlessFailing(forgetAnswers(outdated));

    const parameters = isUnstorable ? `fwd=${why}; detail=${storable}` : `fwd=${why}`;
    return deliver(this.#context, this.#operation, chosen, {
      cacheStatus: cacheStatus(answer.headers, parameters),
      recorder: key && storable && !isUnstorable ? this.#recorder(key, storable) : undefined,
    });
  }

  #storable(chosen: Chosen, answer: Response): Storable | Unstorable {
    if (chosen.isWithheld) return "middleware";
    if (chosen.target.isFallback) return "fallback";
    return storableOf(answer, this.#settings, this.#context, Date.now());
  }

  #recorder(key: CacheKey, storable: Storable): BodyRecorder {
    return recordBody(this.#context.scope, this.#operation.caller?.tenant ?? "", (body) =>
      storeAnswer(key, storable, body).catch((error: unknown) => this.#noteFailure(error)),
    );
  }

  /** The result of a call to the Cache API, or nothing if that fails or is late. */
  async #unlessFailing<Result>(call: Promise<Result>): Promise<Result | undefined> {
    const { scope } = this.#context;
    const late = Promise.withResolvers<undefined>();
    const stopTimer = scope.timers.after(CACHE_WAIT_MS_MAX, () =>
      late.reject(new Error("The Cache API did not answer in time")),
    );
    try {
      return await scope.cancellation.race(Promise.race([call, late.promise]));
    } catch (error) {
      this.#noteFailure(error);
      return undefined;
    } finally {
      stopTimer();
    }
  }

  #noteFailure(error: unknown): void {
    metrics.add(CACHE.errors, [this.#operation.route.name]);
    this.#context.scope.addToLog({ cache_error: describeError(error) });
  }

  #count(result: "hit" | "stale" | "miss" | "bypass"): void {
    metrics.add(CACHE.answers, [this.#operation.route.name, result]);
    this.#context.scope.addToLog({ cache: result });
  }
}
