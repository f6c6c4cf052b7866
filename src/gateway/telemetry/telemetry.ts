import type { Env } from "../../runtime/env.ts";
import { PLAIN_LINES, PROGRESS_LINES, REFUSAL_LINES, Sampler } from "../../runtime/sampler.ts";
import { TenantCache } from "../../runtime/tenant-cache.ts";
import { UsageMeter } from "../../runtime/usage-meter.ts";

/** What a gateway keeps between requests for its log and its usage reports. It needs no valid policy. */
export class Telemetry {
  readonly env: Env;
  readonly usage: UsageMeter;
  readonly tenants = new TenantCache();
  readonly samplers = {
    refusals: new Sampler("refusals_skipped", REFUSAL_LINES),
    successes: new Sampler("successes_skipped", PLAIN_LINES),
    failures: new Sampler("failures_skipped", PLAIN_LINES),
    progress: new Sampler("progress_skipped", PROGRESS_LINES),
  };

  constructor(env: Env) {
    this.env = env;
    this.usage = new UsageMeter(env);
  }
}
