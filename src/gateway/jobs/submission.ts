import type { Caller } from "../../auth/caller.ts";
import { credentialSources } from "../../auth/credentials.ts";
import { removeHopByHop } from "../../lib/http/hop-by-hop.ts";
import { withoutSources } from "../../lib/http/sources.ts";
import { digest } from "../../lib/util/digest.ts";
import { isAnonymous } from "../../lib/util/names.ts";
import type { Policy, Route } from "../../policy/policy.ts";
import type { StoredHead } from "../../state/jobs/job.ts";
import { describePolicy } from "../../state/jobs/origin.ts";
import type { Submission } from "../../state/jobs/rpc.ts";
import type { Admission } from "../admission/admission.ts";
import type { Inbound } from "../request/inbound.ts";
import { removeAsyncPreference } from "../routing/queue-options.ts";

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

function storedHead(inbound: Inbound, policy: Policy, route: Route): StoredHead {
  const { anonymous_key: anonymousKey } = policy.auth;
  const { headers, search } = withoutSources(
    [
      ...credentialSources(policy.auth, route),
      ...(Array.isArray(anonymousKey) ? anonymousKey : []),
    ],
    inbound,
  );
  for (const name of UNSTORED_HEADERS) headers.delete(name);
  if (route.auth) headers.delete(route.auth.header);
  removeAsyncPreference(headers);
  headers.set("accept-encoding", "identity");
  const url = inbound.url.origin + inbound.url.pathname + search;
  return { method: inbound.method, url, headers: [...removeHopByHop(headers)] };
}

function paceOf(route: Route): Submission["pace"] {
  const rate = route.upstream.capacity?.rates.find(({ meter }) => meter === "requests")?.rate;
  if (!rate || rate.amount === 0 || route.targets.length > 1) return undefined;
  return {
    burst: rate.capacity / route.cost,
    intervalMs: (rate.period.ms * route.cost) / rate.amount,
  };
}

/** All that the Jobs object stores of an admitted request. */
export async function submissionOf(
  admission: Admission,
  caller: Caller,
  inbound: Inbound,
  body: Uint8Array,
): Promise<Submission> {
  const { policy } = admission.gateway;
  const { route, description, queue } = admission.priced.operation;
  const { jobs: settings } = route;
  if (!settings) throw new Error("The route takes no jobs");
  const head = storedHead(inbound, policy, route);
  const { tenant, basePlan: plan, user: owner } = caller;
  const { user, team } = description;
  const [call] = description.calls;
  const scoped = (...parts: unknown[]): Promise<string> =>
    digest(JSON.stringify([tenant, owner, user, ...parts]));
  const owningKey = owner === undefined && caller.key !== undefined ? [{ key: caller.key }] : [];
  // A key that the route reads from the request is the sender's own numbering, which two senders may share.
  const given = inbound.headers.get("idempotency-key")?.replace(/^"(.*)"$/, "$1");
  const key =
    description.idempotencyKey === undefined
      ? given && [given]
      : [route.name, description.idempotencyKey];
  const { method, url } = head;
  const { pathname, search } = new URL(url);
  const terms = {
    id: admission.scope.id,
    tenant,
    plan,
    key: caller.key,
    user,
    team,
    loggedTeam: description.pseudonyms?.get(team ?? ""),
    owner,
    route: route.name,
    lane: route.upstream.name,
    queue: await scoped(
      route.name,
      route.upstream.name,
      ...(settings.isOrdered ? [] : [call?.tool, call?.model, team, caller.key]),
    ),
    isOrdered: settings.isOrdered,
    attemptsMax: settings.attemptsMax,
    backoffMs: settings.backoffMs,
    lifetimeMs: queue.deadlineMs ?? policy.jobs.deadline,
    idempotencyKey: key ? await scoped(...key) : undefined,
    fingerprint: await digest(`${method} ${pathname}${search} ${await digest(body)}`),
    // Strangers can share an anonymous tenant, and must not cancel each other's jobs.
    supersedeKey:
      queue.supersedeKey && !isAnonymous(tenant)
        ? await scoped(queue.supersedeKey, ...owningKey)
        : undefined,
  };
  const keysIdempotencyKey =
    key && owningKey.length > 0 ? await scoped(...key, ...owningKey) : undefined;
  const { jobCounts: counts = [] } = admission.grant;
  return {
    head,
    body,
    terms,
    keysIdempotencyKey,
    counts,
    policy: await describePolicy(policy, terms),
    pace: paceOf(route),
  };
}
