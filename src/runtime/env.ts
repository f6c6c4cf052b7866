import type { LocationHint } from "../lib/util/locations.ts";
import type { PolicyLoader } from "../policy/load.ts";
import type { Policy } from "../policy/policy.ts";
import type { JobsStub, RunnerStub } from "../state/jobs/rpc.ts";
import type { MonitorStub } from "../state/monitor/rpc.ts";
import type { TenantStub } from "../state/tenant/rpc.ts";
import type { UpstreamStub } from "../state/upstream/rpc.ts";

export type ObjectId = object;

export interface StubOptions {
  readonly locationHint: LocationHint;
}

export interface Namespace<Stub> {
  idFromName(name: string): ObjectId;
  get(id: ObjectId, options?: StubOptions): Stub;
  getByName(name: string, options?: StubOptions): Stub;
}

/** The Worker's bindings: its secrets and services, and the gateway's objects. */
export type Env = Readonly<Record<string, unknown>> & {
  readonly TENANT: Namespace<TenantStub>;
  readonly UPSTREAM: Namespace<UpstreamStub>;
  readonly JOBS: Namespace<JobsStub>;
  readonly RUNNER: Namespace<RunnerStub>;
  readonly MONITOR: Namespace<MonitorStub>;
};

const hasJobs = ({ routes }: Policy): boolean => routes.some(({ jobs }) => jobs);
const hasCapacity = ({ upstreams }: Policy): boolean =>
  [...upstreams.values()].some(({ capacity }) => capacity);

/** The objects that a policy may need. The Monitor is left out, as traffic does not depend on it. */
const OBJECTS = [
  { binding: "TENANT", name: "TenantObject", isNeeded: (): boolean => true },
  { binding: "UPSTREAM", name: "UpstreamObject", isNeeded: hasCapacity },
  { binding: "JOBS", name: "JobsObject", isNeeded: hasJobs },
  { binding: "RUNNER", name: "RunnerObject", isNeeded: hasJobs },
];

/** Wraps a loader, so that an object that the policy needs and that is not bound is a policy error. */
export function withObjectsChecked(loadPolicy: PolicyLoader): PolicyLoader {
  return (env) => {
    const parsed = loadPolicy(env);
    if ("errors" in parsed) return parsed;
    const errors = OBJECTS.filter((it) => !env[it.binding] && it.isNeeded(parsed.policy)).map(
      ({ binding, name }) =>
        `${binding}: is not bound; export ${name}, and add it to durable_objects.bindings and new_sqlite_classes in wrangler.toml`,
    );
    return errors.length > 0 ? { errors } : parsed;
  };
}
