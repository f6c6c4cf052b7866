import { describe, expect, onTestFinished, test } from "vitest";
import { ADMIN_TOKEN, credentials, useApi } from "../support/api.ts";
import { callerWith } from "../support/caller.ts";
import { jobRoute, outcome } from "../support/jobs.ts";
import { OWN } from "../support/openapi.ts";
import { answer } from "../support/pools.ts";

const rig = useApi((url) => ({
  auth: { anonymous: "test" },
  limits: { everyone: { requests: "1/h", when: { path: "/unused" } } },
  plans: { single: { limits: { rate: { requests: "1/h" } } } },
  upstreams: { pool: { url, capacity: { concurrent: 10 } } },
  routes: [
    jobRoute("work", { job_attempts: 1 }),
    { name: "pooled", path: "/pooled", upstream: "pool" },
    { name: "rest", path: "/*", upstream: "mock", public: true },
  ],
}));

// What a route needs to exist. Each gives the value of the route's last parameter.
const finishedJob = async ({ user }) => (await user.run("/work/")).id;
const deadJob = ({ user }) => (user.willReply(answer(500)), finishedJob({ user }));
const key = async ({ tenant }) => (await tenant.key()).made.id;
async function ownLimit({ tenant }) {
  await tenant.manager.api.put("/limits/cap", { requests: "1/h" });
  return "cap";
}
async function stream({ tenant, user }) {
  await user.stream();
  return (await tenant.operator.get("/streams")).streams[0].id;
}
async function hold({ tenant }) {
  const work = { tenant: tenant.id, reserve: {} };
  return (await rig.api(credentials(ADMIN_TOKEN)).post("/service/acquire", work)).id;
}

// Who may use each route, stated here so that the document's `x-access` is checked and not trusted.
const TENANT_ROUTES = {
  "GET /limits": { for: "caller" },
  "PUT /limits/{name}": { for: "manager", makes: () => "cap", body: { requests: "1/h" } },
  "DELETE /limits/{name}": { for: "manager", needs: ownLimit, status: 204 },
  "POST /limits/{name}/reset": { for: "manager", needs: ownLimit },
  "POST /explain": { for: "caller", body: { path: "/" } },
  "GET /keys": { for: "manager", makes: key },
  "POST /keys": { for: "manager", body: { name: "ci" }, status: 201 },
  "PATCH /keys/{id}": { for: "manager", needs: key, body: { expires_in: "1h" } },
  "DELETE /keys/{id}": { for: "manager", needs: key, status: 204 },
  "GET /streams": { for: "manager", makes: stream },
  "DELETE /streams/{id}": { for: "manager", needs: stream, status: 204 },
  "GET /audit": { for: "manager", makes: key },
  "GET /usage": { for: "manager" },
  "GET /charges": { for: "manager" },
  "GET /jobs": { for: "caller", makes: finishedJob },
  "GET /jobs/{id}": { for: "owner", needs: finishedJob },
  "DELETE /jobs/{id}": { for: "owner", needs: finishedJob },
  "GET /jobs/{id}/result": { for: "owner", needs: finishedJob },
  "GET /jobs/{id}/events": { for: "owner", needs: finishedJob },
  "POST /jobs/{id}/retry": { for: "owner", needs: deadJob, status: 202 },
};
const ROUTES = {
  "GET /health": { for: "anyone" },
  "GET /openapi.json": { for: "anyone" },
  "GET /console": { for: "anyone" },
  "GET /metrics": { for: "operator" },
  "POST /service/acquire": { for: "operator", body: { tenant: "acme" } },
  "POST /service/holds/{id}/renew": { for: "operator", needs: hold },
  "POST /service/holds/{id}/settle": { for: "operator", needs: hold },
  "GET /admin/usage": { for: "operator" },
  "GET /admin/tenants": { for: "operator" },
  "GET /admin/tenants/{tenant}": { for: "operator" },
  "PATCH /admin/tenants/{tenant}": { for: "operator", body: { plan: "single" } },
  "DELETE /admin/tenants/{tenant}": { for: "operator", makes: key, status: 204 },
  "GET /admin/limits": { for: "operator" },
  "GET /admin/limits/audit": { for: "operator" },
  "GET /admin/sheds": { for: "operator" },
  "POST /admin/limits/{name}/reset": { for: "operator", needs: () => "everyone" },
  "GET /admin/upstreams": { for: "operator" },
  "GET /admin/upstreams/{name}/audit": { for: "operator", needs: () => "pool" },
  "PATCH /admin/upstreams/{name}": {
    for: "operator",
    needs: () => "pool",
    body: { paused: false },
  },
};
for (const [route, rule] of Object.entries(TENANT_ROUTES)) {
  ROUTES[route.replace(" ", " /v1")] = rule;
  ROUTES[route.replace(" ", " /admin/tenants/{tenant}")] = { ...rule, for: "operator" };
}

const ACTORS = ["anonymous", "user", "manager", "outsider", "operator"];
const SERVED = "served";
// Another tenant's manager is served for its own tenant, where this one's things are not found.
const ELSEWHERE = "elsewhere";
const [UNKNOWN, FORBIDDEN] = ["401 unauthorized", "403 forbidden"];
const VERDICTS = {
  anyone: [SERVED, SERVED, SERVED, SERVED, SERVED],
  owner: [UNKNOWN, SERVED, SERVED, ELSEWHERE, UNKNOWN],
  caller: [UNKNOWN, SERVED, SERVED, ELSEWHERE, UNKNOWN],
  manager: [UNKNOWN, FORBIDDEN, SERVED, ELSEWHERE, UNKNOWN],
  operator: [UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN, SERVED],
};

/** A fresh tenant with what `route` needs, and a way for each actor to call the route. */
async function stage(route) {
  const { needs, makes, body } = ROUTES[route];
  const tenant = await rig.tenant();
  const user = await tenant.user("ann");
  const target = await (needs ?? makes)?.({ tenant, user });
  const [method, template] = route.split(" ");
  const path = template.replace("{tenant}", tenant.id).replace(/\{\w+\}/, target);
  const headers = {
    anonymous: {},
    user: user.headers,
    manager: tenant.manager.headers,
    outsider: (await rig.tenant()).manager.headers,
    operator: credentials(ADMIN_TOKEN),
  };
  return { tenant, target, callAs: (actor) => rig.api(headers[actor]).send(method, path, body) };
}

async function stateOf({ operator }) {
  const [audit, { streams }, { jobs }] = await Promise.all(
    ["/audit", "/streams", "/jobs"].map(operator.get),
  );
  return { audit, streams: streams.map(({ id }) => id), jobs };
}

describe("the OpenAPI document", () => {
  test("lists exactly the routes whose access is stated here, each with that access", () => {
    const documented = rig.contract.operations.map((it) => [it.route, it["x-access"]]);
    const stated = Object.entries(ROUTES).map(([route, rule]) => [route, rule.for]);
    expect(Object.fromEntries(documented)).toEqual(Object.fromEntries(stated));
  });

  test("declares every path parameter, and asks for credentials where they are needed", () => {
    const { document, operations } = rig.contract;
    expect(document.openapi).toMatch(/^3\.1\./);
    for (const { route, path, parameters = [], security = document.security } of operations) {
      const declared = parameters.filter((it) => it.in === "path").map(({ name }) => `{${name}}`);
      expect(declared, route).toEqual(path.match(/\{\w+\}/g) ?? []);
      expect(security?.length > 0, route).toBe(ROUTES[route].for !== "anyone");
    }
  });

  test("is exact enough to reject a wrong answer", async () => {
    const request = { method: "GET", path: "/v1/limits" };
    const real = await (await rig.tenant()).manager.api.send("GET", "/limits");
    for (const wrong of [{ status: 202 }, { body: {} }, { body: { ...real.body, limits: [{}] } }]) {
      expect(() => rig.contract.expectDocumented(request, { ...real, ...wrong })).toThrow();
    }
  });
});

describe("each route serves whom it should, and changes nothing for the rest", () => {
  test.for(Object.keys(ROUTES))("%s", async (route) => {
    const { for: access, needs, status = 200 } = ROUTES[route];
    const actors = (...verdicts) =>
      ACTORS.filter((_, index) => verdicts.includes(VERDICTS[access][index]));

    const { tenant, target, callAs } = await stage(route);
    const before = await stateOf(tenant);
    for (const verdict of [UNKNOWN, FORBIDDEN]) {
      for (const actor of actors(verdict))
        expect(outcome(await callAs(actor)), actor).toBe(verdict);
    }
    for (const actor of actors(ELSEWHERE)) {
      const reply = await callAs(actor);
      expect(outcome(reply), actor).toBe(needs ? "404 not_found" : `${status}`);
      expect(JSON.stringify(reply.body)).not.toContain(tenant.id);
      if (route.startsWith("GET") && !needs && target) {
        expect(JSON.stringify(reply.body)).not.toContain(target);
      }
    }
    expect(await stateOf(tenant)).toEqual(before);

    for (const [turn, actor] of actors(SERVED).entries()) {
      const reply = await (turn === 0 ? callAs : (await stage(route)).callAs)(actor);
      expect(outcome(reply), actor).toBe(`${status}`);
      if (access === "anyone" || status === 204) continue;
      expect(reply.headers["cache-control"], actor).toMatch(/no-store|no-cache/);
    }
  });
});

describe("a manager", () => {
  test.for([
    ["sluice:manage", "200"],
    ["read sluice:manage write", "200"],
    ["sluice:manager", FORBIDDEN],
    ["not-sluice:manage", FORBIDDEN],
  ])("is told by the scope %j: %s", async ([scope, verdict]) => {
    const user = await (await rig.tenant()).user("ann", { scope });
    expect(await user.api.outcome("GET", "/keys")).toBe(verdict);
  });

  test("is checked for before the body is", async () => {
    const user = await (await rig.tenant()).user("ann");
    expect(await user.api.outcome("POST", "/keys", "{bad")).toBe(FORBIDDEN);
    expect(await rig.api({}).outcome("PATCH", "/admin/tenants/a", "{bad")).toBe(UNKNOWN);
  });
});

describe("the operator's token", () => {
  const tenantsWith = (headers, query = "") =>
    rig.api(headers).outcome("GET", `/admin/tenants/acme${query}`);

  test.for([
    ["cut short", ADMIN_TOKEN.slice(0, -1)],
    ["lengthened", `${ADMIN_TOKEN}0`],
    ["in upper case", ADMIN_TOKEN.toUpperCase()],
    ["empty", ""],
  ])("is refused when %s", async ([, token]) => {
    expect(await tenantsWith(credentials(token))).toBe(UNKNOWN);
  });

  test("is not a managing key, and buys no proxied request", async () => {
    const holder = await (await rig.tenant()).key({ manage: true });
    expect(await tenantsWith(holder.headers)).toBe(UNKNOWN);
    expect(await callerWith(rig.gateway, credentials(ADMIN_TOKEN)).status("/")).toBe(401);
  });

  test("reaches a tenant's routes with or without /v1", async () => {
    const { operator } = await rig.tenant();
    expect(await operator.get("/v1/limits")).toEqual(await operator.get("/limits"));
  });

  test.for([undefined, ""])("set to %j turns every operator route off", async (value) => {
    onTestFinished(() => {
      rig.secrets.ADMIN_TOKEN = ADMIN_TOKEN;
      return rig.gateway.crashAndRestart();
    });
    if (value === undefined) delete rig.secrets.ADMIN_TOKEN;
    else rig.secrets.ADMIN_TOKEN = value;
    await rig.gateway.crashAndRestart();

    for (const { route, method, path } of rig.contract.operations) {
      if (ROUTES[route].for !== "operator") continue;
      for (const token of [ADMIN_TOKEN, `${value}`]) {
        const caller = callerWith(rig.gateway, credentials(token));
        const reply = await caller.send(OWN + path.replaceAll(/\{\w+\}/g, "x"), { method });
        expect(outcome(reply), `${method} ${path}`).toBe("404 no_route");
      }
    }
  });
});
