// `JOBS=1000 KILLS=12 SEED=7` in the environment changes the run; `npm run test:job-crashes` is a large one.
import { createHash } from "node:crypto";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { callerOn, tally } from "../support/caller.ts";
import { JWT, startGateway } from "../support/gateway.ts";
import { startUpstream } from "../support/upstream.ts";

const JOBS = Number(process.env.JOBS ?? 60);
const KILLS = Number(process.env.KILLS ?? 3);
const SEED = Number(process.env.SEED ?? 1);
const SENDERS = 8;
const FAILING_SHARE = 1 / 5;
// A runner that was killed is given up only after its silence.
const PATIENCE = { timeout: 60_000 + KILLS * 20_000 + JOBS * 500, interval: 5 };

const upTo = (count) => Array.from({ length: count }, (_, at) => at);

/** A number from 0 to 1 that depends only on the seed and the labels, and so not on timing. */
function chance(...labels) {
  return (
    createHash("sha256")
      .update([SEED, ...labels].join())
      .digest()
      .readUInt32BE() /
    2 ** 32
  );
}

/** Places each order once for each key. Half of its failures come after the order is placed. */
async function startShop() {
  const receipts = new Map();
  const shop = { placed: [], calls: upTo(JOBS).map(() => []), failures: 0, repeats: 0 };

  async function serve(request, response) {
    const { order } = await json(request);
    const key = request.headers["idempotency-key"];
    const luck = chance("call", order, shop.calls[order].push(key));
    if (luck < FAILING_SHARE) shop.failures++;
    if (luck < FAILING_SHARE / 2) return response.writeHead(500).end();

    if (receipts.has(key)) shop.repeats++;
    else receipts.set(key, { order, receipt: shop.placed.push(order) });
    // The work takes a moment, so that a kill can fall between the effect and its answer.
    await sleep(20);
    if (luck < FAILING_SHARE) return response.destroy();
    response.setHeader("content-type", "application/json").end(JSON.stringify(receipts.get(key)));
  }

  const upstream = await startUpstream((request, response) => {
    serve(request, response).catch(() => response.destroy());
  });
  onTestFinished(() => upstream.stop());
  return Object.assign(shop, { url: upstream.url });
}

function policy(url) {
  // With five attempts, about one job in 3,000 would fail them all and be dead.
  const jobs = { jobs: "always", job_attempts: 15, job_backoff: "20ms" };
  return {
    auth: { default_plan: "test", jwt: JWT },
    plans: { test: { limits: { backlog: { jobs: JOBS } } } },
    upstreams: { shop: { url } },
    routes: [{ name: "orders", path: "/orders", upstream: "shop", ...jobs }],
  };
}

/** Sends again whenever no answer comes, as a sender must: the job may or may not have been stored. */
function submit(caller, order) {
  const init = {
    method: "POST",
    headers: { "content-type": "application/json", "idempotency-key": `order-${order}` },
    body: JSON.stringify({ order }),
  };
  return vi.waitFor(() => caller.send("/orders", init), { ...PATIENCE, interval: 50 });
}

async function listJobs(caller, cursor) {
  const query = new URLSearchParams({ limit: "100", ...(cursor && { cursor }) });
  const { body } = await caller.send(`/_sluice/v1/jobs?${query.toString()}`);
  return [...body.jobs, ...(body.next_cursor ? await listJobs(caller, body.next_cursor) : [])];
}

test(
  `finishes ${JOBS} jobs, each with one effect, through ${KILLS} SIGKILLs and a failing upstream (seed ${SEED})`,
  { timeout: 2 * PATIENCE.timeout },
  async ({ annotate }) => {
    const shop = await startShop();
    const gateway = await startGateway(policy(shop.url));
    onTestFinished(() => gateway.stop());
    const caller = await callerOn(gateway, "test");

    const ids = new Map();
    const unsent = upTo(JOBS).values();
    async function send() {
      for (const order of unsent) {
        const answer = await submit(caller, order);
        expect(answer).toMatchObject({ status: 202 });
        ids.set(order, answer.body.id);
      }
    }

    // Moments are counted in jobs accepted and orders placed, one in each equal part of the run.
    const acceptedAtKills = [];
    async function kill() {
      for (const part of upTo(KILLS)) {
        const moment = ((part + chance("kill", part)) / KILLS) * 2 * JOBS;
        await vi.waitUntil(() => ids.size + shop.placed.length >= moment, PATIENCE);
        acceptedAtKills.push(ids.size);
        await gateway.crashAndRestart();
      }
    }

    await Promise.all([kill(), ...upTo(SENDERS).map(send)]);
    await expect.poll(() => shop.placed.length, PATIENCE).toBeGreaterThanOrEqual(JOBS);
    const statuses = async () => tally((await listJobs(caller)).map(({ status }) => status));
    await expect.poll(statuses, { ...PATIENCE, interval: 500 }).toEqual({ completed: JOBS });

    expect(shop.placed.toSorted((a, b) => a - b)).toEqual(upTo(JOBS));
    for (const [order, id] of ids) {
      // Polled, as reads this fast can run into the limit on the management API.
      const result = async () => (await caller.send(`/_sluice/v1/jobs/${id}/result`)).body;
      await expect.poll(result).toEqual({ order, receipt: shop.placed.indexOf(order) + 1 });
    }
    expect(shop.calls.filter((keys) => new Set(keys).size !== 1)).toEqual([]);

    // The run proves something only if the faults bit.
    expect(acceptedAtKills[0]).toBeLessThan(JOBS);
    expect(shop.repeats).toBeGreaterThan(0);
    await annotate(
      `${shop.calls.flat().length} calls, ${shop.failures} failed, ${shop.repeats} repeated a placed order; ` +
        `killed with ${acceptedAtKills.join(", ")} jobs accepted`,
    );
  },
);
