import { hash32 } from "../../lib/util/hash.ts";

const LABEL_CHARS_MAX = 40;

/**
 * A name for one caller's limit, such as `team-research`. Where `label` is not the caller's exact
 * name, a hash keeps two callers from getting the same one.
 */
export function budgetName(fact: string, caller: string, label: string = caller): string {
  const plain = label.replace(/[^\w.-]+/g, "-").slice(0, LABEL_CHARS_MAX);
  return `${fact}-${plain}${plain === caller ? "" : `-${hash32(caller).toString(36)}`}`;
}
