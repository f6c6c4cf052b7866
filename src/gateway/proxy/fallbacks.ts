import type { AttemptRecord } from "../../core/cost/usage-record.ts";
import { canRepeat } from "../../core/scheduler/classify-response.ts";
import { toHeaderValue } from "../../lib/http/head.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import type { Target } from "../../policy/policy.ts";
import { mergeLimits } from "../admission/limit-refusal.ts";
import type { StalePlan } from "../admission/limiter.ts";
import { maxWaitMsOf, price } from "../admission/priced.ts";
import type { Inbound } from "../request/inbound.ts";
import type { Operation } from "../routing/operation.ts";
import type { RequestContext } from "./context.ts";
import type { Tried } from "./retries.ts";
import { discard } from "./send.ts";

/** The try whose answer the caller gets. */
export interface Chosen extends Tried {
  readonly target: Target;
  /** The request's attempts at all targets. */
  readonly attempts: number;
}

/** In a pool, the target is the member that admitted the request. */
function chosenOf(tried: Tried, target: Target, earlierAttempts: number): Chosen {
  const { priced, attempts = earlierAttempts } = tried.admission ?? {};
  return { ...tried, target: priced?.target ?? target, attempts };
}

function mayFallBack({ kind, answer }: Tried, operation: Operation, inbound: Inbound): boolean {
  if (kind !== "failed") return kind === "shed" || kind === "unowned";
  // A model's answer has no effect but its cost, so another may always be asked.
  const isGeneration = operation.description.generation !== undefined;
  return inbound.body.canResend && (isGeneration || canRepeat(inbound, answer));
}

/** The value of `Sluice-Fallback`, if a target other than the route's own was called. */
export function describeFallback({ target, admission }: Chosen, first: Target): string | undefined {
  if (!target.isFallback || !admission?.ownAttempts) return undefined;
  const { upstream, model, outputTokensMax } = target;
  const isElsewhere = !target.pool && (first.pool !== undefined || upstream !== first.upstream);
  const text = (name: string): string => JSON.stringify(toHeaderValue(name));
  const changes = [
    isElsewhere && `upstream=${text(upstream.name)}`,
    model !== undefined && `model=${text(model)}`,
    outputTokensMax !== undefined && `max_output=${outputTokensMax}`,
  ];
  return changes.filter(Boolean).join(", ");
}

/** Tries a route's choices in order, for as long as each is shed or fails. It skips those that did not make the ids that the request names. */
export async function withFallbacks(
  { gateway, inbound, scope }: RequestContext,
  operation: Operation,
  tryTarget: (target: Target, earlier: readonly AttemptRecord[]) => Promise<Tried | StalePlan>,
): Promise<Chosen | StalePlan> {
  const [own, ...fallbacks] = operation.route.choices;
  const first = await tryTarget(own, []);
  if (first.kind === "stale-plan") return first;
  let last: Chosen = chosenOf(first, own, 0);
  let earlier: readonly AttemptRecord[] = [];

  for (const target of fallbacks) {
    const isLate = last.kind !== "unowned" && (maxWaitMsOf(operation, scope) ?? 1) <= 0;
    if (isLate || !mayFallBack(last, operation, inbound)) break;
    // The app's handlers can be run once only, and the proxy is one of them.
    if (target.upstream.isHost && last.attempts > 0) continue;
    if (!target.pool && price(gateway.policy, operation, target) instanceof Refusal) continue;
    earlier = (await last.admission?.abandon())?.attempts ?? earlier;
    const next = await tryTarget(target, earlier);
    if (next.kind === "unowned") continue;
    if (next.kind === "stale-plan") {
      if (earlier.length === 0) return next;
    } else if (next.kind === "declined" && last.kind !== "unowned") {
      // The caller did not ask for this target, so a refusal by its limits there is not the answer.
      await next.admission?.abandon();
    } else {
      discard(last.answer);
      last = {
        ...chosenOf(next, target, earlier.length),
        limits: mergeLimits(last.limits, next.limits),
      };
    }
  }
  return last;
}
