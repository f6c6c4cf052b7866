import type { Caller } from "../../auth/caller.ts";
import { credentialSources } from "../../auth/credentials.ts";
import { removeHopByHop } from "../../lib/http/hop-by-hop.ts";
import { withoutSources } from "../../lib/http/sources.ts";
import { digest } from "../../lib/util/digest.ts";
import { isAnonymous } from "../../lib/util/names.ts";
import type { JobSettings } from "../../policy/policy.ts";
import type { StoredHead } from "../../state/jobs/job.ts";
import type { Submission } from "../../state/jobs/rpc.ts";
import type { Passage } from "../admission/order.ts";
import type { QueueOptions } from "../routing/queue-options.ts";

/* What is kept of a request that becomes a job. */

const RESPOND_ASYNC = /^\s*respond-async\s*(?:;|$)/i;
/** Credentials, whatever the policy reads them from, and what speaks of this delivery alone. */
const UNSTORED_HEADERS = [
  "authorization",
  "cookie",
  "content-length",
  "expect",
  "host",
  "sluice-deadline",
  "sluice-supersede",
];

const preferences = (headers: Headers): string[] => headers.get("prefer")?.split(",") ?? [];
export const prefersAsync = (headers: Headers): boolean =>
  preferences(headers).some((it) => RESPOND_ASYNC.test(it));

export function storedHead({ exchange, policy, route }: Passage): StoredHead {
  const { anonymous_key: anonymousKey } = policy.auth;
  const { headers, search } = withoutSources(
    [
      ...credentialSources(policy.auth, route),
      ...(Array.isArray(anonymousKey) ? anonymousKey : []),
    ],
    exchange,
  );
  for (const name of UNSTORED_HEADERS) headers.delete(name);
  if (route.auth) headers.delete(route.auth.header);
  // Otherwise the upstream might answer with a 202 of its own.
  const others = preferences(headers).filter((it) => !RESPOND_ASYNC.test(it));
  if (others.length > 0) headers.set("prefer", others.join(","));
  else headers.delete("prefer");
  headers.set("accept-encoding", "identity");
  const url = exchange.url.origin + exchange.url.pathname + search;
  return { method: exchange.method, url, headers: [...removeHopByHop(headers)] };
}

export async function jobSpecOf(
  passage: Passage,
  caller: Caller,
  settings: JobSettings,
  queueOptions: QueueOptions,
  request: Pick<Submission, "head" | "body">,
): Promise<Pick<Submission, "terms" | "keysIdempotencyKey">> {
  const { exchange, route, described, policy } = passage;
  const { tenant, basePlan: plan, user: owner } = caller;
  const {
    user,
    calls: [call],
  } = described;
  const scoped = (...parts: unknown[]): Promise<string> =>
    digest(JSON.stringify([tenant, owner, user, ...parts]));
  const owningKey = owner === undefined && caller.key !== undefined ? [{ key: caller.key }] : [];
  // A key that the route reads from the request is the sender's own numbering, which two senders may share.
  const given = exchange.headers.get("idempotency-key")?.replace(/^"(.*)"$/, "$1");
  const key =
    described.idempotencyKey === undefined
      ? given && [given]
      : [route.name, described.idempotencyKey];
  const { method, url } = request.head;
  const { pathname, search } = new URL(url);
  const terms = {
    id: exchange.id,
    tenant,
    plan,
    key: caller.key,
    user,
    owner,
    route: route.name,
    lane: route.upstream.name,
    queue: await scoped(
      route.name,
      route.upstream.name,
      ...(settings.isOrdered ? [] : [call?.tool, call?.model]),
    ),
    isOrdered: settings.isOrdered,
    attemptsMax: settings.attemptsMax,
    backoffMs: settings.backoffMs,
    lifetimeMs: queueOptions.deadlineMs ?? policy.jobs.deadline,
    idempotencyKey: key ? await scoped(...key) : undefined,
    fingerprint: await digest(`${method} ${pathname}${search} ${await digest(request.body)}`),
    // Strangers can share an anonymous tenant, and must not cancel each other's jobs.
    supersedeKey:
      queueOptions.supersedeKey && !isAnonymous(tenant)
        ? await scoped(queueOptions.supersedeKey, ...owningKey)
        : undefined,
  };
  const keysIdempotencyKey =
    key && owningKey.length > 0 ? await scoped(...key, ...owningKey) : undefined;
  return { terms, keysIdempotencyKey };
}

export function paceOf({ route }: Passage): Submission["pace"] {
  const rate = route.upstream.capacity?.rates.find(({ meter }) => meter === "requests")?.rate;
  if (!rate || rate.amount === 0 || route.choices.length > 1) return undefined;
  return {
    burst: rate.capacity / route.cost,
    intervalMs: (rate.period.ms * route.cost) / rate.amount,
  };
}
