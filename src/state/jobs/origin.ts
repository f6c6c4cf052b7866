import { digest } from "../../lib/util/digest.ts";
import { isAnonymous, tenantIdOf } from "../../lib/util/names.ts";
import type { Policy, Route } from "../../policy/policy.ts";
import { DEPLOY_MS_MAX, type JobOrigin, type JobSpec, type StorageSettings } from "./job.ts";

/*
 * During a deploy, the Worker that submits a job, its Jobs object and each of its Runners may all have
 * different policies. Versions have no order, but an object only ever moves on to a later deploy. So
 * once its policy is not the one that it accepted a job under, it is at least as new as the job's.
 */

/** What a Worker tells the Jobs object of its policy, with a job that it submits or retries. */
export interface SubmittersPolicy {
  readonly version: string;
  readonly callDigest: string | undefined;
  readonly settings: StorageSettings;
  /** The route's webhook address. It may hold a secret, so it is compared and never stored. */
  readonly notifyUrl: string | undefined;
}

type Subject = Pick<JobSpec, "id" | "tenant" | "plan" | "route">;

export const routeNamed = ({ routes }: Policy, name: string): Route | undefined =>
  routes.find((route) => route.name === name);

export function settingsOf({ jobs }: Policy): StorageSettings {
  return { storageBytesMax: jobs.storage, retentionMs: jobs.retention };
}

export function basePlanOf(policy: Policy, { tenant, plan }: Subject): string {
  return isAnonymous(tenant)
    ? policy.plan(plan).name
    : policy.planNameFor(tenantIdOf(tenant), plan);
}

/** A digest that is equal under two policies that would give a job the same plan and the same call. */
export function callDigestOf(policy: Policy, route: Route, job: Subject): Promise<string> {
  const targets = route.targets.map(({ upstream, model, outputTokensMax }) => {
    const { name, origin, basePath, service, headers, timeoutMs } = upstream;
    return [name, origin, basePath, service, headers, timeoutMs, model, outputTokensMax];
  });
  const { protocol, strippedSegments, durationMsMax, stream } = route;
  const call: unknown[] = [
    protocol,
    strippedSegments,
    durationMsMax,
    stream.eventBytesMax,
    targets,
  ];
  if (route.model !== undefined) call.push(route.model);
  return digest(JSON.stringify([job.id, basePlanOf(policy, job), call]));
}

export async function describePolicy(policy: Policy, job: Subject): Promise<SubmittersPolicy> {
  const route = routeNamed(policy, job.route);
  return {
    version: policy.version(),
    callDigest: route && (await callDigestOf(policy, route, job)),
    settings: settingsOf(policy),
    notifyUrl: route?.jobs?.notifyUrl,
  };
}

/** Records the policies that a job is submitted under. `own` is that of the Jobs object. */
export function originOf(
  { version, callDigest, settings, notifyUrl }: SubmittersPolicy,
  own: Policy,
  route: string,
  nowMs: number,
): JobOrigin {
  const isSameSettings =
    settings.storageBytesMax === own.jobs.storage && settings.retentionMs === own.jobs.retention;
  return {
    policyVersion: version,
    objectVersion: own.version(),
    atMs: nowMs,
    callDigest,
    settings: isSameSettings ? undefined : settings,
    hasOtherReceiver:
      notifyUrl !== undefined && notifyUrl !== routeNamed(own, route)?.jobs?.notifyUrl,
  };
}

/** The versions that cannot be older than the job's. Absent once none can be. */
export function trustedPolicies(
  origin: JobOrigin | undefined,
  ownVersion: string,
  nowMs: number,
): string[] | undefined {
  if (!origin || nowMs >= origin.atMs + DEPLOY_MS_MAX) return undefined;
  const { policyVersion, objectVersion } = origin;
  return ownVersion === objectVersion ? [policyVersion] : [policyVersion, ownVersion];
}

/** Whether a policy of that version may end a job. A report without a version comes from 0.1. */
export function isTrusted(trusted: readonly string[] | undefined, version = ""): boolean {
  return trusted?.includes(version) ?? true;
}

/** Whether the job's webhook event is for an address that this object has yet to be given. */
export function awaitsReceiver(origin: JobOrigin | undefined, ownVersion: string): boolean {
  return origin?.hasOtherReceiver === true && origin.objectVersion === ownVersion;
}
