import type { Caller } from "../../auth/caller.ts";
import type { UsageRecord } from "../../core/cost/usage-record.ts";
import type { Call } from "../../core/limits/descriptor.ts";
import type { Refusal } from "../../lib/http/refusal.ts";
import type { Route } from "../../policy/policy.ts";
import type { PermitStub } from "../../state/tenant/rpc.ts";

/**
 * What telemetry is told of a request. Each step adds what it learns, since a client can leave at
 * any of them. Only telemetry reads these, so no note changes what happens to the request.
 */
export interface RequestNotes {
  readonly method?: string;
  readonly traceparent?: string | null;
  readonly route?: Route;
  /** The caller of a routed request. The management API notes only `tenant`, `user` and `team`. */
  readonly caller?: Caller;
  readonly tenant?: string;
  readonly user?: string;
  readonly team?: string;
  readonly session?: string;
  /** What telemetry shows in place of names that may be credentials. */
  readonly pseudonyms?: ReadonlyMap<string, string>;
  /** The first of the request's calls. */
  readonly call?: Call;
  readonly jobId?: string;
  readonly isJobRun?: boolean;
  /** Whether the tenant's object has vouched for the caller's API key. */
  readonly isKeyConfirmed?: boolean;
  /** When the tenant's limits decided. */
  readonly decidedAtMs?: number;
  readonly isDecisionCounted?: boolean;
  /** Whether `on_error` let the request past an object that failed. */
  readonly isUnlimited?: boolean;
  /** The shadow limits that would have refused. */
  readonly shadowed?: readonly string[];
  /** How many calls to upstreams have begun. */
  readonly attempts?: number;
  readonly isStream?: boolean;
  readonly isFromCache?: boolean;
  readonly status?: number;
  readonly refusal?: Refusal;
  readonly usage?: UsageRecord;
  /** The permit on which to send the usage. It is noted as the request ends, and is good only for that moment. */
  readonly permit?: PermitStub;
}
