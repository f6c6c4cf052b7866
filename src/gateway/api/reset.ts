import * as z from "zod/mini";
import { Refusal } from "../../lib/http/refusal.ts";
import { listChoices } from "../../policy/issue.ts";
import { OPERATOR } from "../../state/storage/audit-log.ts";
import { isEmpty, SELECTORS } from "../../state/tenant/selector.ts";
import { tenantEndpoint, type Endpoint, type TenantInput } from "./endpoint.ts";
import { rejection } from "./fields.ts";
import { badFields } from "./input.ts";
import { listingSchema, listLimits, listSelected } from "./limits.ts";
import { LOCATION_PARAMETER } from "./placement.ts";
import { readSelector, selectCaller, selectorFields } from "./selector.ts";

/** Other routes pass over an unknown parameter. Here a misspelt selector would reset everybody. */
function refuseUnknownParameters({ inbound, gateway }: TenantInput): Refusal | undefined {
  const credentials = gateway.policy.auth.from.filter(({ kind }) => kind === "query");
  const known = [...SELECTORS, LOCATION_PARAMETER.name, ...credentials.map(({ name }) => name)];
  const unknown = [...inbound.url.searchParams.keys()].find((name) => !known.includes(name));
  const message = `is not a parameter; use ${listChoices(SELECTORS)}`;
  return unknown === undefined ? undefined : badFields([{ path: [unknown], message }]);
}

export const resetEndpoints = (): Endpoint[] => [
  tenantEndpoint({
    method: "POST",
    path: "/v1/limits/{name}/reset",
    access: "manager",
    summary: "Forget what a limit has spent: in the one count that is named, or else in all",
    query: z.object(selectorFields),
    body: z.strictObject(selectorFields),
    replies: { 200: listingSchema },
    async handle(input) {
      const {
        admin,
        params: { name = "" },
        principal,
      } = input;
      const selector = refuseUnknownParameters(input) ?? readSelector(input);
      if (selector instanceof Refusal) return selector;
      const caller = await selectCaller(input, selector);
      if (caller instanceof Refusal) return caller;
      // An object of 0.1.0 has only `resetLimit`. It must fail any other reset, and not widen it.
      const rejected = await (principal.actor === OPERATOR && isEmpty(selector)
        ? admin.resetLimit(name)
        : admin.resetCount(name, selector));
      if (rejected) return rejection(rejected);
      return isEmpty(selector) ? listLimits(input) : listSelected(input, caller, selector);
    },
  }),
];
