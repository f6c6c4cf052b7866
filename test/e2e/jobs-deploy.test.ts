// A Worker with a new policy, in front of objects that keep the old one until the restart.
import { Webhook } from "standardwebhooks";
import { expect, test } from "vitest";
import { epochMs, jobRoute, useJobs, useReceiver } from "../support/jobs.ts";
import { PRICES } from "../support/llm-rig.ts";
import { answer, chat, completion } from "../support/pools.ts";
import { eventually } from "../support/wire.ts";

const WEBHOOK_SECRET = `whsec_${btoa("thirty-two bytes to sign notices")}`;
const WAITING = { attempts: 0, last_error: { code: "deploy_pending" } };

const receiver = await useReceiver();
const notify = (path) => ({ notify: receiver.url + path });
/** Where each notice and alert about a job has gone, and its type. */
const postsAbout = (id) =>
  receiver.calls
    .filter(({ text }) => text.includes(id))
    .map(
      ({ url, text, headers }) =>
        `${url} ${new Webhook(WEBHOOK_SECRET).verify(text, headers).type}`,
    );

const llm = (name, upstream) => jobRoute(name, { protocol: "openai", upstream });
const budget = { money: { spend: "10/day" } };

let next;
const rig = useJobs(
  (url) => ({
    jobs: { storage: "4KiB", retention: "100ms" },
    plans: {
      choosy: { models: ["small-*"] },
      paying: { limits: budget },
    },
    upstreams: {
      moved: { url: `${url}/old` },
      priced: { url, prices: { small: { input: 1, output: 1 } } },
    },
    routes: [
      jobRoute("same", { job_attempts: 1 }),
      jobRoute("told", notify("/old")),
      jobRoute("moved", { upstream: "moved" }),
      jobRoute("sized", { max_body: "1KiB", facts: { user: "body:/user" } }),
      llm("model", "mock"),
      llm("price", "priced"),
    ],
  }),
  (old) => {
    const { url } = old.upstreams.mock;
    const changes = { told: notify("/new"), sized: { max_body: "1MiB" } };
    next = {
      auth: old.auth,
      alerts: { webhook: `${receiver.url}/alerts` },
      plans: { ...old.plans, choosy: { models: ["*"] }, added: { limits: budget } },
      upstreams: {
        ...old.upstreams,
        moved: { url: `${url}/new` },
        priced: { url, prices: PRICES },
      },
      routes: [
        ...old.routes.map((route) => ({ ...route, ...changes[route.name] })),
        jobRoute("added", notify("/added")),
      ],
    };
    return { fronts: [next], secrets: { WEBHOOK_SECRET } };
  },
);

const onNewWorker = (plan) => rig.caller({ plan, through: rig.gateway.fronts[0] });
const { path: CHAT, body: PROMPT, headers: JSON_TYPE } = chat();
/** What must have come of each job once the objects have the new policy. */
const afterwards = [];

test("a job on a route that has not changed runs at once, under the new [jobs]", async () => {
  const caller = await onNewWorker();
  const job = await caller.run("/same/", "x".repeat(10_000));
  expect(job.status).toBe("completed");
  expect(epochMs(job.expires_at) - epochMs(job.finished_at)).toBe(7 * 86_400_000);
});

test.for([
  { change: "route", path: "/added/", posts: ["/added job.completed"] },
  { change: "upstream", path: "/moved/", url: "/new/" },
  {
    change: "size",
    path: "/sized/",
    body: JSON.stringify({ user: "ann", text: "x".repeat(2000) }),
  },
  { change: "model", path: `/model${CHAT}`, plan: "choosy", url: CHAT },
  { change: "price", path: `/price${CHAT}`, plan: "paying", url: CHAT },
  { change: "plan", path: `/model${CHAT}`, plan: "added", url: CHAT },
])("a job that needs the new $change waits", async ({ path, plan, body = PROMPT, ...wanted }) => {
  const caller = await onNewWorker(plan);
  caller.usuallyReply(completion({ input: 1, output: 1 }));
  const id = await caller.submit(path, body, JSON_TYPE);
  await caller.until(id, WAITING);
  expect(caller.calls()).toEqual([]);
  afterwards.push({ tenant: caller.tenant, id, status: "completed", ...wanted });
});

test("a notice for a new address, and an alert for a first webhook, wait", async () => {
  const caller = await onNewWorker();
  const { tenant } = caller;
  const told = await caller.run("/told/");
  const other = await onNewWorker();
  other.willReply(answer(500));
  const dead = await other.run("/same/");
  await eventually(async () => JSON.stringify(await rig.gateway.peekAtMonitor())).toContain("dead");

  expect(receiver.calls).toEqual([]);
  afterwards.push(
    { tenant, id: told.id, status: "completed", posts: ["/new job.completed"] },
    { tenant: other.tenant, id: dead.id, status: "dead", posts: ["/alerts job.dead"] },
  );
});

test("none of it is lost once the objects have the new policy", async () => {
  await rig.gateway.crashAndRestart(next);
  expect(afterwards).toHaveLength(8);
  for (const { tenant, id, status, url = "/", posts = [] } of afterwards) {
    const caller = await rig.caller({ tenant });
    // Any change saves the wait for the object's alarm.
    if (posts.length > 0) await caller.ended(id).then(() => caller.cancel(id));
    expect(await caller.ended(id)).toMatchObject({ status });
    expect(caller.calls().map((call) => call.url)).toEqual([url]);
    await eventually(() => postsAbout(id)).toEqual(posts);
  }
});
