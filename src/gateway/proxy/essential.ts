import { readUsageReport, USAGE_HEADER } from "../../core/cost/usage-report.ts";
import {
  areAllExempt,
  isEssential,
  noteAdmitted,
  withExemptions,
} from "../../core/limits/control.ts";
import { describeError, Refusal } from "../../lib/http/refusal.ts";
import { Admission } from "../admission/admission.ts";
import { localUpstream } from "../admission/local-upstream.ts";
import { factsOf, type Order } from "../admission/order.ts";
import { quote } from "../admission/quote.ts";
import { discard } from "./attempt.ts";
import { buildOutbound } from "./outbound.ts";

const ESSENTIAL_TIMEOUT_MS = 10_000;

/** Forwards the cancellations and responses of a batch that was shed, if the allowance for them lasts. */
export async function sendEssential(order: Order): Promise<void> {
  const { exchange, policy, route, caller, described, body, send } = order;
  if (described.essentialBody === undefined) return;
  const quoted = quote(
    { ...described, calls: described.calls.filter(isEssential) },
    route,
    undefined,
  );
  if (quoted instanceof Refusal) return;

  const facts = caller && { ...factsOf(order, caller), calls: quoted.calls, isStream: false };
  const admission = facts && new Admission(exchange, policy, facts, route.upstream.name);
  if (facts && admission) {
    const { readings } = exchange;
    const refused = await admission.acquire();
    exchange.readings = readings;
    // Beyond the allowance they would have to queue for the upstream, which has just shed their batch.
    if (refused || (facts.lane !== undefined && !admission.isExempt)) {
      exchange.note({ essential_lost: "The allowance for control messages is spent" });
      return admission.settle({ requests: 0 }).catch(() => {});
    }
  } else {
    const { controls } = localUpstream(route.upstream);
    const calls = withExemptions(quoted.calls, controls, Date.now());
    if (!areAllExempt(calls)) return;
    noteAdmitted(calls, controls);
  }

  const bytes = body.restore(described.essentialBody(body.jsonText));
  const signal = AbortSignal.timeout(ESSENTIAL_TIMEOUT_MS);
  try {
    const response = await send({ ...buildOutbound(order, route.upstream, bytes), signal });
    discard(response);
    const { reported } = readUsageReport(response.headers.get(USAGE_HEADER) ?? "");
    await admission?.settle(reported ?? {});
  } catch (error) {
    exchange.note({ essential_lost: describeError(error) });
  }
}
