import type { Outcome } from "../core/scheduler/types.ts";
import { Refusal, RefusalError } from "../lib/http/refusal.ts";
import type { Admission } from "./admission/admission.ts";
import { admitWork } from "./admission/admit-work.ts";
import type { Attempt } from "./admission/attempt.ts";
import { decisionOf, type Decision } from "./admission/decision.ts";
import type { Gateway } from "./admission/gateway.ts";
import { finishRefused } from "./request/reply.ts";
import type { Background, Scope } from "./request/scope.ts";
import { operationOf, type Work } from "./routing/work.ts";
import { countDecision, openScope } from "./telemetry/request.ts";

/**
 * Permission to do a piece of work. Disposing of it frees its slots and settles its usage.
 *
 * @example
 * await using permit = await gate.acquire(env, { tenant: "acme", reserve: { tokens: 2000 } });
 * const { tokens } = await summarize(text, { signal: permit.signal });
 * permit.reportUsage({ tokens });
 */
export interface Permit extends Decision, AsyncDisposable {
  /** The upstream at which the work has its place. In a pool, that is the member to call. */
  readonly upstream: string;
  /** Aborts when the slots are taken back, at the route's `max_duration` or the upstream's `timeout`. */
  readonly signal: AbortSignal;
  /** Counts the work towards the upstream's breaker, and refunds the tokens and spend that were not reported. */
  readonly fail: () => void;
}

/** How a piece of work ended. The log and the metrics show work as they show requests, by a status. */
type Ending = Attempt<{ status: number }>;

/** Logs the work, settles it, and resolves when the objects know. */
async function end(ending: Ending, scope: Scope, admission?: Admission): Promise<void> {
  const { answer, outcome } = ending;
  if (outcome) await admission?.report(outcome);
  scope.note({ status: answer.status });
  scope.addToLog({ attempts: admission?.attempts ?? 0 });
  if (answer instanceof Refusal) finishRefused(scope, answer);
  else scope.finish("ok");
  await admission?.finish();
}

/** Makes the work itself the admission's one attempt, which lasts until the permit is disposed of. */
function permitOf(admission: Admission): Permit {
  const done = Promise.withResolvers<Ending>();
  const controller = new AbortController();
  const startedAtMs = Date.now();
  let hasFailed = false;
  const attempt = admission.attempt((signal) => {
    signal.addEventListener("abort", () => controller.abort(), { once: true });
    signal.addEventListener("abort", done.reject, { once: true });
    return done.promise;
  });
  const ended = attempt.then((ending) => end(ending, admission.scope, admission));
  return {
    ...decisionOf(admission),
    upstream: admission.priced.target.upstream.name,
    signal: controller.signal,
    fail: () => void (hasFailed = true),
    [Symbol.asyncDispose]() {
      const firstByteMs = Date.now() - startedAtMs;
      const outcome: Outcome = hasFailed ? { kind: "failed" } : { kind: "served", firstByteMs };
      if (hasFailed && !controller.signal.aborted) admission.costMeter.stage = "failed";
      done.resolve({ answer: { status: hasFailed ? 500 : 204 }, outcome });
      return ended;
    },
  };
}

/** Admits work that is no HTTP request, under the same limits. Rejects with a `RefusalError`. */
export async function acquire(
  gateway: Gateway,
  background: Background,
  work: Work,
): Promise<Permit> {
  const { policy, identifier, telemetry } = gateway;
  const operation = operationOf(work, policy, identifier);
  const scope = openScope(telemetry, background);
  const admission = await admitWork(gateway, operation, scope).catch((error: unknown) => {
    scope.finish("internal_error");
    throw error;
  });
  if (admission.kind !== "admitted") {
    await end({ answer: admission.refusal, outcome: undefined }, scope, admission.admission);
    throw new RefusalError(admission.refusal, scope.id);
  }
  const permit = permitOf(admission);
  countDecision(telemetry, scope);
  return permit;
}
