import type { Price } from "../../core/cost/money.ts";
import { KINDS } from "../../core/cost/usage-details.ts";
import type { Finding } from "../../core/protocols/protocol.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import { compilePattern } from "../../lib/util/pattern.ts";
import type { Plan } from "../../policy/plans.ts";
import type { Route, Target } from "../../policy/policy.ts";

/** What a request's findings are judged by. */
export interface FindingContext {
  /** The model that is sent and priced. */
  readonly model: string;
  readonly route: Route;
  readonly plan: Plan | undefined;
  readonly target: Target;
}

export function refuseModel(model: string, plan: Plan | undefined): Refusal | undefined {
  if (!plan || plan.allowsModel(model)) return undefined;
  const message = `The plan "${plan.name}" does not include the model ${JSON.stringify(model)}.`;
  return new Refusal("model_not_allowed", message);
}

/** The refusal for stored state. It is the same whether that is another tenant's or nobody's. */
export function refuseState(name: string): Refusal {
  const message = `"${name}" relies on state at the provider that is not known to be this tenant's. Send the content itself, with \`store: false\` on the Responses API, or ask the operator to set the route's \`provider_state\`.`;
  return new Refusal("provider_state", message);
}

function mayCostMore(other: Price | undefined, own: Price | undefined): boolean {
  return own !== undefined && (!other || KINDS.some((kind) => other[kind] > own[kind]));
}

/** A call is counted, capped and priced as its own model's, so a second one must lose nothing by that. */
function findEscape(
  kind: Finding["kind"],
  other: string,
  context: FindingContext,
): string | undefined {
  const { model, plan, target } = context;
  const skipped = plan?.limits.find(({ shadow, when }) => {
    const covers = (name: string): boolean =>
      when.model?.some((pattern) => compilePattern(pattern)(name)) ?? true;
    return !shadow && covers(other) && !covers(model);
  });
  if (skipped) return `the limit "${skipped.name}" would not count`;
  if (kind === "imageModel") return undefined;
  if ((plan?.outputTokensMax ?? target.outputTokensMax) !== undefined)
    return "max_output would not cap";
  const priceOf = (name: string): Price | undefined =>
    target.upstream.modelOf(name, Date.now()).price;
  return mayCostMore(priceOf(other), priceOf(model))
    ? `may cost more than ${JSON.stringify(model)}, at whose price the call is charged`
    : undefined;
}

function refuseSecondModel(
  { kind, name, value }: Finding,
  context: FindingContext,
): Refusal | undefined {
  if (value === undefined)
    return new Refusal("bad_request", `"${name}" would run a second model that it does not name.`);
  const escape = findEscape(kind, value, context);
  const message = `"${name}" names a second model, ${JSON.stringify(value)}, which ${escape}.`;
  return (
    refuseModel(value, context.plan) ??
    (escape === undefined ? undefined : new Refusal("bad_request", message))
  );
}

function refuseFinding(finding: Finding, context: FindingContext): Refusal | undefined {
  const { kind, name } = finding;
  const { route } = context;
  switch (kind) {
    case "unknown":
    case "unmetered": {
      if (route.allowedNames.has(name)) return undefined;
      const trouble = kind === "unknown" ? "does not know" : "cannot meter";
      const message = `The gateway ${trouble} the field or tool type "${name}". Leave it out, or ask the operator to add it to the route's \`allow\`.`;
      return new Refusal("bad_request", message);
    }
    case "state":
      // Whether an id is the tenant's own is for its object to say.
      return route.allowsProviderState || finding.providerId ? undefined : refuseState(name);
    case "model":
    case "imageModel":
      return refuseSecondModel(finding, context);
    case "price":
    case "cap":
      return undefined;
  }
}

/** All tenants share the operator's key, so what could reach past a route or a plan is refused. */
export function refuseFindings(
  findings: readonly Finding[],
  context: FindingContext,
): Refusal | undefined {
  for (const finding of findings) {
    const refusal = refuseFinding(finding, context);
    if (refusal) return refusal;
  }
  return undefined;
}
