import type { CacheSettings } from "../../src/policy/policy.ts";
import { describeDuration } from "./describe-limit.ts";

const AUDIENCES: Record<CacheSettings["per"], string> = {
  user: "for each user, or for each key or token that names none",
  tenant: "and shared within each tenant",
  all: "and shared among all callers",
};

export function describeCache({ per, ttlMs, staleMs }: CacheSettings): string {
  const kept = `Answers to GETs are cached for ${describeDuration(ttlMs)}, ${AUDIENCES[per]}.`;
  if (staleMs === 0) return kept;
  return `${kept} For ${describeDuration(staleMs)} more, they stand in for an upstream that is shed or failing.`;
}
