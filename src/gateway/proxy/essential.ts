import { isEssential } from "../../core/limits/control.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import { admit } from "../admission/admit.ts";
import type { Operation } from "../routing/operation.ts";
import type { RequestContext } from "./context.ts";
import { discard, sendOnce } from "./send.ts";

const ESSENTIAL_TIMEOUT_MS = 10_000;

/** Forwards the cancellations and responses of an MCP batch that was shed, if the allowance for them lasts. */
export async function sendEssential(context: RequestContext, batch: Operation): Promise<void> {
  const { gateway, inbound, scope: batchScope } = context;
  const { route, description } = batch;
  if (description.essentialBody === undefined) return;
  const calls = description.calls.filter(isEssential);
  const operation: Operation = { ...batch, description: { ...description, calls, stream: "none" } };
  const scope = batchScope.child();
  scope.limitDuration(ESSENTIAL_TIMEOUT_MS);

  const admission = await admit(gateway, operation, route.targets[0], scope);
  // Messages beyond the allowance would have to queue for the upstream, which has just shed their batch.
  const isLetIn =
    admission.kind === "admitted" &&
    (admission.grant.isExempt || !route.upstream.capacity) &&
    !(await admission.slot());
  if (isLetIn) {
    const json = description.essentialBody(inbound.body.jsonText);
    const { answer } = await sendOnce(admission, context, json);
    discard(answer);
    if (answer instanceof Refusal)
      batchScope.addToLog({ essential_lost: answer.details.cause ?? answer.message });
  } else {
    batchScope.addToLog({ essential_lost: "The allowance for control messages is spent" });
  }
  scope.finish("ok");
}
