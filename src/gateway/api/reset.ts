import * as z from "zod/mini";
import { RANKED_PARTITIONS } from "../../core/limits/fullest-partitions.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import { listChoices } from "../../policy/issue.ts";
import { OPERATOR } from "../../state/storage/audit-log.ts";
import type { LimitName } from "../../state/tenant/admin-rpc.ts";
import { isEmpty, NO_SUCH_RATE, SELECTORS } from "../../state/tenant/selector.ts";
import { tenantEndpoint, type Endpoint, type TenantInput } from "./endpoint.ts";
import { rejection } from "./fields.ts";
import { viewCount } from "./fullest.ts";
import { badFields } from "./input.ts";
import { listingSchema, listLimits, listSelected } from "./limits.ts";
import { LOCATION_PARAMETER } from "./placement.ts";
import { readSelector, selectCaller, selectorFields } from "./selector.ts";

const SOURCES = ["plan", "operator", "own"] as const;
const CHOICES = ["source", "count"] as const;
const NO_SUCH_COUNT = new Refusal(
  "not_found",
  "That count is not among the limit's fullest. It may have refilled, or been reset.",
);

const resetFields = {
  ...selectorFields,
  source: z.lazy(() => z.optional(z.enum(SOURCES))),
  count: z.lazy(() => z.optional(z.string())),
};

type ResetFields = z.output<z.ZodMiniObject<typeof resetFields>>;
type ResetInput = TenantInput<ResetFields, ResetFields>;

/** Other routes pass over an unknown parameter. Here a misspelt selector would reset everybody. */
function refuseUnknownParameters({ inbound, gateway }: TenantInput): Refusal | undefined {
  const credentials = gateway.policy.auth.from.filter(({ kind }) => kind === "query");
  const own = [...SELECTORS, ...CHOICES];
  const known = [...own, LOCATION_PARAMETER.name, ...credentials.map(({ name }) => name)];
  const unknown = [...inbound.url.searchParams.keys()].find((name) => !known.includes(name));
  const message = `is not a parameter; use ${listChoices(own)}`;
  return unknown === undefined ? undefined : badFields([{ path: [unknown], message }]);
}

function refuseAmbiguity({ inbound, query, body }: ResetInput): Refusal | undefined {
  const twice = CHOICES.find((field) =>
    inbound.url.searchParams.getAll(field).some((it) => it !== (body[field] ?? query[field])),
  );
  if (twice) return badFields([{ path: [twice], message: "is given twice; name one" }]);
  const given = { ...query, ...body };
  if (given.count === undefined) return undefined;
  if (given.source === undefined)
    return badFields([{ path: ["source"], message: "is needed with count; add the limit's" }]);
  const extra = SELECTORS.find((fact) => given[fact] !== undefined);
  return extra && badFields([{ path: [extra], message: "does not fit with count; remove it" }]);
}

/** Resets one of a limit's fullest counts, by the id that the listing gave it. */
async function resetById(
  input: TenantInput,
  limit: LimitName,
  id: string,
): Promise<Response | Refusal> {
  const [fullest] = await input.admin.fullestCounts([limit], RANKED_PARTITIONS);
  if (!fullest) return rejection(NO_SUCH_RATE);
  for (const count of fullest.counts) {
    const view = await viewCount(count);
    if (view.id !== id) continue;
    const rejected = await input.admin.resetPartition(limit, count.partition, view.count_of);
    return rejected ? rejection(rejected) : listLimits(input);
  }
  return NO_SUCH_COUNT;
}

export const resetEndpoints = (): Endpoint[] => [
  tenantEndpoint({
    method: "POST",
    path: "/v1/limits/{name}/reset",
    access: "manager",
    summary: "Forget what a limit has spent: in the one count that is named, or else in all",
    query: z.object(resetFields),
    body: z.strictObject(resetFields),
    replies: { 200: listingSchema },
    async handle(input) {
      const {
        admin,
        params: { name = "" },
        principal,
      } = input;
      const selector =
        refuseUnknownParameters(input) ?? refuseAmbiguity(input) ?? readSelector(input);
      if (selector instanceof Refusal) return selector;
      const { source, count } = { ...input.query, ...input.body };
      const isOwn = source && source === "own";
      if (count !== undefined) return resetById(input, { name, isOwn: isOwn === true }, count);
      const caller = await selectCaller(input, selector);
      if (caller instanceof Refusal) return caller;
      // An object of 0.1.0 has only `resetLimit`. It must fail any other reset, and not widen it.
      const rejected = await (principal.actor === OPERATOR && isEmpty(selector) && !source
        ? admin.resetLimit(name)
        : admin.resetCount(name, selector, isOwn));
      if (rejected) return rejection(rejected);
      return isEmpty(selector) ? listLimits(input) : listSelected(input, caller, selector);
    },
  }),
];
