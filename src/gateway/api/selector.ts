import * as z from "zod/mini";
import { Refusal } from "../../lib/http/refusal.ts";
import { NAME_CHARS_MAX } from "../../lib/util/names.ts";
import { CALLER_FACTS } from "../../policy/condition.ts";
import type { Issue } from "../../policy/issue.ts";
import { SELECTORS, type Selector } from "../../state/tenant/selector.ts";
import type { Principal, TenantInput } from "./endpoint.ts";
import { rejection } from "./fields.ts";
import { badFields } from "./input.ts";

const NOT_A_NAME = `must have 1 to ${NAME_CHARS_MAX} characters`;
const NOT_THEIRS = new Refusal("forbidden", "Only a manager may name another user, team or key.");

const name = z.lazy(() =>
  z.optional(z.string().check(z.minLength(1, NOT_A_NAME), z.maxLength(NAME_CHARS_MAX, NOT_A_NAME))),
);

/** The fields that name one count. A route with a body takes them there or in its query. */
export const selectorFields = { user: name, team: name, key: name, tool: name, model: name };

export function readSelector({
  inbound,
  query,
  body,
}: Pick<TenantInput<Selector>, "inbound" | "query"> & { body?: Selector }): Selector | Refusal {
  const issues: Issue[] = [];
  const selector: Record<string, string> = {};
  for (const fact of SELECTORS) {
    const value = body?.[fact] ?? query[fact];
    if (value === undefined) continue;
    selector[fact] = value;
    if (inbound.url.searchParams.getAll(fact).some((it) => it !== value))
      issues.push({ path: [fact], message: "is given twice; name one" });
  }
  return issues.length > 0 ? badFields(issues) : selector;
}

/** The caller that a selector names, or the one who asks if it names nobody. */
export async function selectCaller(
  { principal, admin }: TenantInput,
  selector: Selector,
): Promise<Principal | Refusal> {
  const named = CALLER_FACTS.filter((fact) => selector[fact] !== undefined);
  if (named.length === 0) return principal;
  if (!principal.isManager)
    return named.every((fact) => selector[fact] === principal[fact]) ? principal : NOT_THEIRS;
  const subject = await admin.subjectOf(selector);
  return "kind" in subject
    ? rejection(subject)
    : { ...subject, isManager: true, actor: principal.actor };
}
