import worker, * as gateway from "../../../src/index.ts";
import { counted, withCounts } from "./meter.ts";

export const TenantObject = counted("Tenant", gateway.TenantObject);
export const UpstreamObject = counted("Upstream", gateway.UpstreamObject);
export const JobsObject = counted("Jobs", gateway.JobsObject);
export const RunnerObject = counted("Runner", gateway.RunnerObject);
export const MonitorObject = counted("Monitor", gateway.MonitorObject);

export default withCounts(worker);
