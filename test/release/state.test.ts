import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { captures } from "../support/pages.ts";
import { startUpstream } from "../support/upstream.ts";
import { FIXTURES, OPERATOR, startStage, user, withKey } from "./stage.ts";

const HOUR_MS = 3_600_000;
const PATIENCE = { timeout: 45_000, interval: 100 };

function readFixture(release) {
  const read = (file) => readFileSync(join(FIXTURES, release, file), "utf8");
  const state = JSON.parse(read("state.json"));
  return { ...state, objects: state.objects.map((it) => ({ ...it, sql: read(it.file) })) };
}

/** Today's gateway on a recorded state, before an upstream that has recovered and echoes each body. */
function useStage(state) {
  const rig = { calls: [] };
  beforeAll(async () => {
    rig.upstream = await startUpstream(async (request, response) => {
      const body = await text(request);
      rig.calls.push({ path: request.url, headers: request.headers, body });
      response.writeHead(200, { "sluice-usage": "tokens=100, spend=0.25" }).end(body);
    });
    Object.assign(rig, await startStage(state, rig.upstream));
  });
  rig.limitOf = async (tenant, name) =>
    (await rig.read(`/admin/tenants/${tenant}`)).limits.find((limit) => limit.name === name);
  rig.chargesOf = async (tenant, query = "") =>
    (await rig.read(`/admin/tenants/${tenant}/charges${query}`)).charges;
  rig.settle = (hold, usage) =>
    rig.json("POST", `/_sluice/service/holds/${hold}/settle`, OPERATOR, usage);
  afterAll(async () => {
    rig.upstream.stop();
    await rig.stop?.();
  });
  return rig;
}

describe.each(readdirSync(FIXTURES))("the state that release %s stored", (release) => {
  const state = readFixture(release);
  // The state of 0.1.0 has no `customer`, as that release stored no charges, holds or leases.
  const { keys, jobs, customer } = state;
  const requestOf = (job) => ({ job, in: "Київ" });

  test("has every kind of object", () => {
    expect(new Set(state.objects.map(({ binding }) => binding))).toEqual(
      new Set(["TENANT", "UPSTREAM", "JOBS", "RUNNER", "MONITOR"]),
    );
  });

  describe("at the moment of its recording, with no alarm set", () => {
    // The objects that were caught at work were dumped after the answers were read.
    const objects = state.objects
      .filter(({ isAtWork }) => !isAtWork)
      .map((object) => ({ ...object, alarmAtMs: undefined }));
    const stage = useStage({ ...state, objects });
    const limitsOf = (caller) => stage.json("GET", "/_sluice/v1/limits", caller);

    // An answer may gain members. A list may not gain or lose entries.
    test.each(Object.entries(state.answers))("GET %s answers as it did", async (path, answer) => {
      expect(await stage.read(path)).toMatchObject(answer);
    });

    test("its usage shows once by month, by a list of names, and in the export", async () => {
      for (const path of ["/admin/tenants/acme/usage", "/admin/usage"]) {
        const { rows } = await stage.read(`${path}?interval=month&group_by=user,route`);
        const charged = rows.filter(({ tenant = "acme", spend }) => tenant === "acme" && spend > 0);
        expect(charged.map((row) => [row.user, row.spend])).toEqual([
          ["ann", 0.25],
          ["ci", 0.25],
        ]);
      }
    });

    test("a user has what was left of each limit", async () => {
      expect(await limitsOf(await user("acme", "ann"))).toMatchObject(state.ownLimits);
    });

    test("every counter stands where it stood", async () => {
      const now = await stage.counters();
      expect(state.counters.filter((line) => !now.includes(line))).toEqual([]);
    });

    test("a finished job has its result", async () => {
      const path = `/_sluice/v1/jobs/${jobs.completed}/result`;
      expect(await stage.text("GET", path, await user("acme", "ann"))).toBe("Привіт, it's done");
    });

    test("a key is admitted, and spends from the topped-up balance", async () => {
      const caller = withKey(keys.live);
      await stage.text("GET", "/api", caller);
      const credit = async () =>
        (await limitsOf(caller)).limits.find(({ name }) => name === "credit").remaining;
      await expect.poll(credit, PATIENCE).toBe(5 + 20 - 3 * 0.25);
    });

    test("a revoked key is refused", async () => {
      const response = await stage.send("GET", "/api", withKey(keys.revoked));
      expect(response.status).toBe(401);
    });

    test.each([
      ["a used-up own limit", "acme", "PUT", "/api", "rate_limited"],
      ["a suspension", "banned", "GET", "/api", "suspended"],
      ["an upstream's used-up quota", "acme", "GET", "/scarce", "overloaded"],
      ["a pause", "acme", "GET", "/paused", "overloaded"],
      ["an open breaker", "acme", "GET", "/broken", "circuit_open"],
    ])("%s still refuses", async (_cause, tenant, method, path, code) => {
      const response = await stage.send(method, path, await user(tenant, "ann"));
      expect(await response.text()).toContain(`"code":"${code}"`);
    });

    test("an idempotency key still names its job", async () => {
      const headers = { ...(await user("acme", "ann")), "idempotency-key": "completed" };
      const job = await stage.json("POST", "/reports/completed", headers, requestOf("completed"));
      expect(job.id).toBe(jobs.completed);
    });

    if (customer) {
      test("a payment that is sent again adds nothing", async () => {
        const headers = { ...OPERATOR, "idempotency-key": "payment-1" };
        const payment = { top_up: { wallet: 10 } };
        const tenant = await stage.json("PATCH", "/_sluice/admin/tenants/globex", headers, payment);
        expect(tenant.top_ups).toEqual({ wallet: 10 });
      });

      test("one user's used-up limit still refuses that user alone", async () => {
        const statusOf = async (name) =>
          (await stage.send("GET", "/plain", await user("globex", name))).status;
        expect([await statusOf("intern"), await statusOf("gil")]).toEqual([429, 200]);
      });

      test("a service's hold keeps its slot, and can be renewed and settled once", async () => {
        expect(await stage.limitOf("globex", "slots")).toMatchObject({ remaining: 4 });
        await stage.text("POST", `/_sluice/service/holds/${customer.liveHold}/renew`, OPERATOR, {});
        expect(await stage.settle(customer.liveHold, { spend: 0.5 })).toEqual({ counted: true });
        expect(await stage.settle(customer.liveHold, { spend: 0.5 })).toEqual({ counted: false });
        expect(await stage.limitOf("globex", "slots")).toMatchObject({ remaining: 5 });
      });

      test("a late settlement corrects an expired hold's charge", async () => {
        await stage.settle(customer.expiredHold, { spend: 0.125 });
        const charges = await stage.chargesOf("globex", "?team=ops");
        expect(charges.map(({ spend }) => spend)).toEqual([0.125, 0.5]);
        // Two calls of the model, and these two. The allowance paid 1.
        expect(await stage.limitOf("globex", "wallet")).toMatchObject({ remaining: 8.975 });
      });

      test("a response at the provider is still its own tenant's alone", async () => {
        const followUp = { model: "big", input: "Go on", max_output_tokens: 16 };
        const body = { ...followUp, previous_response_id: customer.responseId };
        const statusOf = async (caller) =>
          (await stage.send("POST", "/v1/responses", caller, body)).status;
        expect(await statusOf(withKey(customer.childKey))).toBe(200);
        expect(await statusOf(await user("acme", "ann"))).toBe(400);
      });

      test("a key is revoked with the key that made it", async () => {
        const parent = `/_sluice/admin/tenants/globex/keys/${customer.parentId}`;
        await stage.text("DELETE", `${parent}?descendants=revoke`, OPERATOR);
        expect((await stage.send("GET", "/plain", withKey(customer.childKey))).status).toBe(401);
      });
    }
  });

  describe("two hours later, with its alarms", () => {
    const stage = useStage({ ...state, nowMs: state.nowMs + 2 * HOUR_MS });
    const callsTo = (path) => stage.calls.filter((call) => call.path === path);

    async function expectToRun(name, tenant) {
      // Only the upstream is watched at first, as a request might wake what the alarm should.
      await expect
        .poll(() => callsTo(`/reports/${name}`), PATIENCE)
        .toMatchObject([
          { headers: { "x-job": name, "sluice-tenant": tenant, "sluice-user": "ann" } },
        ]);
      const job = `/admin/tenants/${tenant}/jobs/${jobs[name]}`;
      await expect.poll(() => stage.read(job), PATIENCE).toMatchObject({ status: "completed" });
      expect(await stage.read(`${job}/result`)).toEqual(requestOf(name));
    }

    test("the pending jobs run to their end, in order", async () => {
      await expectToRun("pending", "acme");
      await expectToRun("waiting", "acme");
      const paths = stage.calls.map(({ path }) => path);
      expect(paths.indexOf("/reports/pending")).toBeLessThan(paths.indexOf("/reports/waiting"));
    });

    test("the job that was cut off runs again, and its runner is cleared away", async () => {
      await expectToRun("running", "busy");
      const runners = async () =>
        (await stage.dump()).objects.filter(({ binding }) => binding === "RUNNER");
      await expect.poll(runners, PATIENCE).toEqual([]);
    });

    test("the notices and alerts that were owed arrive, each under its id", async () => {
      const owed = state.objects.flatMap(({ sql }) =>
        captures(sql, /^INSERT INTO notices VALUES \('(.+?)'/gm),
      );
      const arrived = () => stage.calls.map(({ headers }) => headers["webhook-id"]);
      await expect.poll(arrived, PATIENCE).toEqual(expect.arrayContaining(owed));
      expect(callsTo("/notices").map(({ body }) => JSON.parse(body).data)).toContainEqual(
        expect.objectContaining({ id: jobs.dead, status: "dead" }),
      );
    });

    if (customer) {
      test("the holds that nobody settled are charged, and freed", async () => {
        expect(await stage.chargesOf("cut-off")).toMatchObject([{ user: "cy", model: "big" }]);
        expect(await stage.limitOf("cut-off", "allowance")).toMatchObject({ held: 0 });
        const { upstreams } = await stage.read("/admin/upstreams");
        expect(upstreams.find(({ name }) => name === "stuck").rates).toMatchObject([{ held: 0 }]);
        expect(await stage.chargesOf("globex", "?team=ops")).toMatchObject([
          { spend: 1 },
          { spend: 1 },
        ]);
        expect(await stage.limitOf("globex", "slots")).toMatchObject({ remaining: 5 });
      });

      test("what leases admitted is charged, and the rest is free", async () => {
        const { limit, remaining, held } = await stage.limitOf("leased", "volume");
        expect(held).toBe(0);
        expect(remaining).toBeLessThanOrEqual(limit - state.leasedRequests);
        expect(remaining).toBeGreaterThan(limit / 2);
      });
    }

    test("the dead job can be retried, with the request that it kept", async () => {
      expect(callsTo("/reports/dead")).toEqual([]);
      await stage.text("POST", `/_sluice/admin/tenants/acme/jobs/${jobs.dead}/retry`, OPERATOR);
      await expectToRun("dead", "acme");
    });
  });
});
