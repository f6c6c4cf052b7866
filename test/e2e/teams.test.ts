import { describe, expect, test } from "vitest";
import { expectBadRequest, useApi } from "../support/api.ts";
import { jobRoute } from "../support/jobs.ts";
import { eventually } from "../support/wire.ts";

const rig = useApi(() => ({
  plans: {
    open: {},
    teams: {
      limits: {
        teams: { requests: "2/h", per: "team" },
        intern: { requests: "1/h", when: { user: "intern-*" } },
      },
    },
  },
  routes: [
    jobRoute("work"),
    { name: "paid", path: "/paid", upstream: "mock", reserve: { spend: 1 } },
    { name: "rest", path: "/*", upstream: "mock", facts: { team: "header:x-team" } },
  ],
}));

async function statuses(caller, count, path = "/", init = {}) {
  const found = [];
  while (found.length < count) found.push((await caller.send(path, init)).status);
  return found;
}
const lastTeam = () => rig.upstream.calls.at(-1).headers["sluice-team"];

describe("a plan", () => {
  test("counts each team apart, and all callers without one together", async () => {
    const tenant = await rig.tenant({ plan: "teams" });
    expect(await statuses(await tenant.user("ann", { team: "red" }), 1)).toEqual([200]);
    expect(await statuses(await tenant.user("bob", { team: ["red"] }), 2)).toEqual([200, 429]);
    expect(await statuses(await tenant.user("cy", { team: "blue" }), 1)).toEqual([200]);
    expect(await statuses(await tenant.user("di"), 1)).toEqual([200]);
    expect(await statuses(await tenant.user("ed"), 2)).toEqual([200, 429]);
  });

  test("charges a team nothing for what its user's limit refuses", async () => {
    const tenant = await rig.tenant({ plan: "teams" });
    const intern = await tenant.user("intern-1", { team: "red" });
    expect(await statuses(intern, 3)).toEqual([200, 429, 429]);
    const colleague = await tenant.user("ann", { team: "red" });
    expect(await colleague.limit("teams")).toMatchObject({ remaining: 1 });
    expect(await colleague.limit("intern")).toBeUndefined();
  });

  test("takes a team from the request only if the credential names none", async () => {
    const tenant = await rig.tenant({ plan: "teams" });
    const headers = { "x-team": "blue", "sluice-team": "green" };
    await (await tenant.user("ann", { team: "réd" })).send("/", { headers });
    expect(lastTeam()).toBe("r%C3%A9d");
    await (await tenant.user("bob")).send("/", { headers });
    expect(lastTeam()).toBe("blue");
  });
});

describe("a key", () => {
  test("is held to its new team's limit from the moment that it moves", async () => {
    const tenant = await rig.tenant({ plan: "open" });
    const { api } = tenant.manager;
    await api.put("/limits/blue", { requests: "1/h", when: { team: "blue" } });
    const holder = await tenant.key({ team: "red" });
    const path = `/keys/${holder.made.id}`;
    expect(await statuses(holder, 2)).toEqual([200, 200]);
    expect(lastTeam()).toBe("red");

    expect(await api.patch(path, { team: "blue" })).toMatchObject({ team: "blue" });
    expect((await holder.api.get("/limits")).team).toBe("blue");
    expect(await statuses(holder, 2, "/", { headers: { "x-team": "red" } })).toEqual([200, 429]);
    expect(lastTeam()).toBe("blue");
    expect((await api.get("/keys")).keys).toMatchObject([{ team: "blue" }]);

    expect(await api.patch(path, { team: null })).not.toHaveProperty("team");
    await eventually(async () => (await holder.send("/")).status).toBe(200);
    expect(lastTeam()).toBeUndefined();
    expectBadRequest(await api.send("PATCH", path, { team: "" }), "team");
  });

  test("that is in a team cannot leave it, by itself or through a key that it makes", async () => {
    const tenant = await rig.tenant({ plan: "open" });
    const lead = await tenant.key({ manage: true });
    const path = `/keys/${lead.made.id}`;
    await tenant.manager.api.patch(path, { team: "red" });
    expect(await lead.api.post("/keys", {})).toMatchObject({ team: "red" });
    expect(await lead.api.outcome("POST", "/keys", { team: "blue" })).toBe("403 forbidden");
    expect(await lead.api.outcome("PATCH", path, { team: null })).toBe("403 forbidden");
  });
});

describe("an own limit for one caller", () => {
  test("holds only that team, key or user, and is shown only to them and to managers", async () => {
    const tenant = await rig.tenant({ plan: "open" });
    const { api } = tenant.manager;
    const holder = await tenant.key();
    const targets = { a: { team: "red" }, b: { key: holder.made.id }, c: { user: "cy" } };
    for (const [name, when] of Object.entries(targets)) {
      const { limits } = await api.put(`/limits/${name}`, { spend: "1/month", when });
      expect(limits).toMatchObject([{ name, remaining: 1 }]);
    }
    const ann = await tenant.user("ann", { team: "red" });
    for (const caller of [ann, holder, await tenant.user("cy")])
      expect(await statuses(caller, 2, "/paid")).toEqual([200, 429]);
    expect(await statuses(await tenant.user("bob"), 2, "/paid")).toEqual([200, 200]);

    expect((await ann.api.get("/limits")).limits).toMatchObject([{ name: "a" }]);
    expect(await api.pages("/limits", "limits", 2)).toMatchObject([
      [
        { name: "a", remaining: 0 },
        { name: "b", remaining: 0 },
      ],
      [{ name: "c", remaining: 0 }],
    ]);

    await tenant.operator.post("/limits/a/reset");
    expect(await statuses(ann, 2, "/paid")).toEqual([200, 429]);
    await api.delete("/limits/a");
    expect(await statuses(ann, 1, "/paid")).toEqual([200]);
  });

  test("is not taken for another team's when the Worker repeats its refusal", async () => {
    const tenant = await rig.tenant({ plan: "open" });
    await tenant.manager.api.put("/limits/red", { requests: "1/h", when: { team: "red" } });
    const bob = await tenant.user("bob");
    const as = (team, count) => statuses(bob, count, "/", { headers: { "x-team": team } });
    expect(await as("red", 4)).toEqual([200, 429, 429, 429]);
    expect(await as("blue", 1)).toEqual([200]);
  });

  test("holds a job to its submitter's team", async () => {
    const tenant = await rig.tenant({ plan: "open" });
    const ann = await tenant.user("ann", { team: "jobbers" });
    await tenant.manager.api.put("/limits/red", { requests: "1/h", when: { team: "jobbers" } });
    const init = { method: "POST", headers: { prefer: "respond-async" } };
    expect(await statuses(ann, 2, "/work/", init)).toEqual([202, 429]);
    await eventually(lastTeam).toBe("jobbers");
  });
});

test("usage and charges are grouped and filtered by team", async () => {
  const tenant = await rig.tenant({ plan: "open" });
  const { api } = tenant.manager;
  const ann = await tenant.user("ann", { team: "=red" });
  await statuses(ann, 2, "/paid");
  await statuses(ann, 1);
  await statuses(await tenant.user("bob", { team: "blue" }), 1, "/paid");
  await statuses(await tenant.user("cy"), 1);

  const usage = (query) => api.get(`/usage?interval=month&${query}`);
  const byTeam = async () =>
    (await usage("group_by=team")).rows.map((it) => [it.team, it.requests, it.spend]);
  await eventually(byTeam).toEqual([
    [undefined, 1, 0],
    ["=red", 3, 2],
    ["blue", 1, 1],
  ]);
  expect(await usage("team=%3Dred&group_by=route")).toMatchObject({
    totals: { requests: 3, spend: 2 },
    rows: [
      { route: "paid", requests: 2 },
      { route: "rest", requests: 1 },
    ],
  });
  expect(await usage("team=%3Dred&group_by=team&format=csv")).toMatch(
    /^time,team,.*\r\n[^,]+,"?'=red"?,3,/,
  );
  expect((await api.get("/charges?team=blue")).charges).toMatchObject([
    { user: "bob", team: "blue" },
  ]);
});
