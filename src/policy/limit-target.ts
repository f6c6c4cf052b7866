import { CALLER_FACTS, type CallerFact } from "./condition.ts";
import type { LimitConfig } from "./schema.ts";

/** The one key, user or team that a limit is for. */
export interface LimitTarget {
  readonly fact: CallerFact;
  readonly name: string;
}

/** The narrowest fact that `when` gives one exact name for. No caller without that name meets the limit. */
export function targetOf(when: LimitConfig["when"]): LimitTarget | undefined {
  for (const fact of CALLER_FACTS) {
    const [name, ...others] = when[fact] ?? [];
    if (name !== undefined && others.length === 0 && !name.includes("*")) return { fact, name };
  }
  return undefined;
}
