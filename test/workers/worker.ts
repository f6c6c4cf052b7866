import { Hono } from "hono";
import { createSluicegate } from "../../src/sluicegate.ts";

export const SECRET = "a-secret-for-these-tests-alone-0123456789";

const { gate, TenantObject, UpstreamObject, JobsObject, RunnerObject, MonitorObject } =
  createSluicegate({
    auth: { default_plan: "pair", anonymous: "pair", jwt: { secret: SECRET, audience: false } },
    plans: {
      pair: { limits: { rate: { requests: "2/min" } } },
      users: { limits: { rate: { requests: "2/min", per: "user" } } },
      busy: { limits: { rate: { requests: "10000/day" } } },
      prepaid: { limits: { credit: { tokens: "1000/total" } } },
      slots: { limits: { inflight: { concurrent: 2 }, viewers: { streams: 2 } } },
      closed: { limits: { rate: { requests: "2/min" }, inflight: { concurrent: 0 } } },
    },
    upstreams: { app: { url: "https://app.example.com" } },
    routes: [
      { name: "strict", path: "/strict/*", upstream: "app" },
      { name: "lenient", path: "/lenient/*", upstream: "app", on_error: "admit" },
      { name: "open", path: "/open", upstream: "app", public: true },
    ],
  });

export { TenantObject, UpstreamObject, JobsObject, RunnerObject, MonitorObject };

/** A host app behind the gate. A test may bind `ANSWER` to answer in its place. */
export default new Hono().use(gate).all("*", (c) => c.env.ANSWER?.() ?? c.text("served"));
