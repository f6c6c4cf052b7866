import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { captures } from "../support/pages.ts";
import { startUpstream } from "../support/upstream.ts";
import { FIXTURES, OPERATOR, startStage, user } from "./stage.ts";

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
  afterAll(async () => {
    rig.upstream.stop();
    await rig.stop?.();
  });
  return rig;
}

describe.each(readdirSync(FIXTURES))("the state that release %s stored", (release) => {
  const state = readFixture(release);
  const { keys, jobs } = state;
  const requestOf = (job) => ({ job, in: "Київ" });

  test("has every kind of object", () => {
    expect(new Set(state.objects.map(({ binding }) => binding))).toEqual(
      new Set(["TENANT", "UPSTREAM", "JOBS", "RUNNER", "MONITOR"]),
    );
  });

  describe("at the moment of its recording, with no alarm set", () => {
    const objects = state.objects.map((object) => ({ ...object, alarmAtMs: undefined }));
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
      const caller = { authorization: `Bearer ${keys.live}` };
      await stage.text("GET", "/api", caller);
      const credit = async () =>
        (await limitsOf(caller)).limits.find(({ name }) => name === "credit").remaining;
      await expect.poll(credit, PATIENCE).toBe(5 + 20 - 3 * 0.25);
    });

    test("a revoked key is refused", async () => {
      const response = await stage.send("GET", "/api", { authorization: `Bearer ${keys.revoked}` });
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

    test("the dead job can be retried, with the request that it kept", async () => {
      expect(callsTo("/reports/dead")).toEqual([]);
      await stage.text("POST", `/_sluice/admin/tenants/acme/jobs/${jobs.dead}/retry`, OPERATOR);
      await expectToRun("dead", "acme");
    });
  });
});
