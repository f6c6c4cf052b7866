import { expose, EXPOSITION_TYPE } from "../../core/metrics/exposition.ts";
import type { Sample } from "../../core/metrics/metric.ts";
import { IDLE, UNMANAGED } from "../../core/scheduler/scale.ts";
import type { Upstream } from "../../policy/upstreams.ts";
import type { Env } from "../../runtime/env.ts";
import { readMetrics } from "../../runtime/monitor.ts";
import { inTime, upstreamObject } from "../../runtime/objects.ts";
import {
  moneySamples,
  scaleSample,
  upstreamSamples,
  zeroSamples,
} from "../../state/monitor/derived.ts";
import { globalSamples } from "./admin-limits.ts";
import { gatewayEndpoint, type Endpoint } from "./endpoint.ts";

/** One upstream whose object fails must not hide the rest. */
async function gaugesOf(upstream: Upstream, isBusy: boolean, env: Env): Promise<Sample[]> {
  const { name, capacity } = upstream;
  if (!capacity) return [scaleSample(name, UNMANAGED)];
  if (!isBusy) return [scaleSample(name, IDLE)];
  return inTime(upstreamObject(env, name).inspect(name, capacity)).then(
    (state) => upstreamSamples(upstream, state),
    () => [],
  );
}

export const metricsEndpoints = (): Endpoint[] => [
  gatewayEndpoint({
    method: "GET",
    path: "/metrics",
    access: "operator",
    summary: "Metrics, for Prometheus",
    replies: { 200: ["text/plain"] },
    async handle(input) {
      const { policy, env } = input.gateway;
      const [{ samples, busyUpstreams }, global] = await Promise.all([
        readMetrics(env),
        globalSamples(input),
      ]);
      const gauges = await Promise.all(
        [...policy.upstreams.values()].map((it) =>
          gaugesOf(it, busyUpstreams.includes(it.name), env),
        ),
      );
      const text = expose([
        ...samples,
        ...gauges.flat(),
        ...global,
        ...moneySamples(samples),
        ...zeroSamples(policy),
      ]);
      return new Response(text, {
        headers: { "content-type": EXPOSITION_TYPE, "cache-control": "no-store" },
      });
    },
  }),
];
