import { setBounded } from "../../lib/util/bounded-map.ts";
import type { LimitStatus, Meter } from "./limit.ts";

/** The largest integer in Structured Fields. */
const INTEGER_MAX = 999_999_999_999_999;

const seconds = (ms: number): number => Math.min(Math.ceil(ms / 1000), INTEGER_MAX);

/**
 * Each meter's unit. The draft has no unit for tokens or money. Its integers could not hold a large
 * budget in nanos.
 */
const UNITS: Readonly<Record<Meter, { parameter: string; size: number }>> = {
  requests: { parameter: "", size: 1 },
  tokens: { parameter: ';qu="tokens"', size: 1 },
  spend: { parameter: ';qu="micro-spend"', size: 1000 },
  messages: { parameter: ';qu="messages"', size: 1 },
  concurrent: { parameter: ';qu="concurrent-requests"', size: 1 },
  jobs: { parameter: ';qu="jobs"', size: 1 },
  streams: { parameter: ';qu="concurrent-requests"', size: 1 },
};

function inUnits(amount: number, meter: Meter): number {
  return Math.min(Math.floor(amount / UNITS[meter].size), INTEGER_MAX);
}

function policyItem({ name, meter, limit, periodMs = 0 }: LimitStatus): string {
  // A window is whole seconds, so a period such as 2.5 s is stated as the same pace over 5 s.
  let periods = 1;
  while ((periodMs * periods) % 1000 !== 0) periods++;
  const item = `"${name}";q=${inUnits(limit * periods, meter)}${UNITS[meter].parameter}`;
  return periodMs === 0 ? item : `${item};w=${seconds(periodMs * periods)}`;
}

const CACHED_NAMES_MAX = 256;
const CACHED_ITEMS_PER_NAME_MAX = 8;
/** The items of `RateLimit-Policy` by limit's name, which several plans may each give another rate. */
const policyItems = new Map<string, (LimitStatus & { item: string })[]>();

function cachedPolicyItem(status: LimitStatus): string {
  const { name, meter, limit, periodMs } = status;
  const items = policyItems.get(name) ?? [];
  const known = items.find((it) => it.limit === limit && it.periodMs === periodMs);
  if (known?.meter === meter) return known.item;
  const item = policyItem(status);
  const kept = [{ ...status, item }, ...items].slice(0, CACHED_ITEMS_PER_NAME_MAX);
  setBounded(policyItems, name, kept, CACHED_NAMES_MAX);
  return item;
}

/**
 * Formats a limit's item in `RateLimit`. Draft 12 renamed `r` to `a` and `t` to `w`. A client
 * ignores the pair that it does not know.
 */
function stateItem({ name, meter, remaining, refillMs }: LimitStatus): string {
  const available = inUnits(remaining, meter);
  if (refillMs === undefined) return `"${name}";r=${available};a=${available}`;
  const window = seconds(refillMs);
  return `"${name}";r=${available};t=${window};a=${available};w=${window}`;
}

/**
 * Adds the fields of the IETF RateLimit draft to any that the upstream sent. Shadow limits are
 * left out, as a client would slow down for them. So is an empty limit that an overflow makes up for.
 */
export function appendRateLimitFields(headers: Headers, statuses: readonly LimitStatus[]): void {
  let policies = "";
  let states = "";
  for (const status of statuses) {
    if (status.shadow || (status.isCovered && status.remaining === 0)) continue;
    const separator = policies === "" ? "" : ", ";
    policies += separator + cachedPolicyItem(status);
    states += separator + stateItem(status);
  }
  if (policies === "") return;
  headers.append("ratelimit-policy", policies);
  headers.append("ratelimit", states);
}
