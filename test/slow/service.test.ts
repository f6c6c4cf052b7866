import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { buildSync } from "esbuild";
import { expect, test } from "vitest";
import { createLimiter } from "../../src/client/index.ts";
import { ADMIN_TOKEN, credentials, useApi } from "../support/api.ts";
import { outcome } from "../support/jobs.ts";

const rig = useApi((url) => ({
  plans: { test: { limits: { busy: { concurrent: 2 }, tokens: { tokens: "1000/total" } } } },
  upstreams: {
    narrow: { url, capacity: { concurrent: 1 }, classes: { main: { queue: 5, wait: "20s" } } },
    budgeted: { url, capacity: { concurrent: 1, tokens: "1000/month" } },
  },
  routes: ["narrow", "budgeted"].map((name) => ({ name, path: `/${name}`, upstream: name })),
}));

const service = () => rig.api(credentials(ADMIN_TOKEN), "/service");
const acquire = (work) => service().post("/acquire", work);
const tryAcquire = (work) => service().send("POST", "/acquire", work);
const settle = ({ id }, ending) => service().post(`/holds/${id}/settle`, ending);

test("a hold that is settled twice after a SIGKILL is charged once", async () => {
  const { id: tenant, manager } = await rig.tenant();
  const work = { tenant, route: "narrow", reserve: { tokens: 600 }, ttl: "5min" };
  const hold = await acquire(work);
  await rig.gateway.crashAndRestart();
  expect(await manager.limit("tokens")).toMatchObject({ remaining: 400, held: 600 });
  expect((await manager.limit("busy")).remaining).toBe(1);
  const rival = { tenant: randomUUID(), route: "narrow", wait_ms: 50 };
  expect(outcome(await tryAcquire(rival))).toBe("503 queue_timeout");

  expect(await settle(hold, { tokens: 250 })).toEqual({ counted: true });
  await rig.gateway.crashAndRestart();
  expect(await settle(hold, { tokens: 250 })).toEqual({ counted: false });
  expect((await manager.limit("tokens")).remaining).toBe(750);
  expect((await manager.limit("busy")).remaining).toBe(2);
  expect((await manager.api.get("/charges")).charges).toMatchObject([{ tokens: 250 }]);
  await settle(await acquire({ ...rival, wait_ms: undefined }));
});

test("a forgotten hold costs its reservation, until a late settlement corrects that", async () => {
  const { id: tenant, manager } = await rig.tenant();
  const reserving = (tokens) => ({ tenant: randomUUID(), route: "budgeted", reserve: { tokens } });
  const hold = await acquire({ ...reserving(600), tenant, ttl: "1s" });
  await rig.gateway.crashAndRestart();
  await sleep(1100);
  expect(await service().outcome("POST", `/holds/${hold.id}/renew`)).toBe("404 not_found");
  expect((await manager.limit("busy")).remaining).toBe(2);
  expect((await manager.api.get("/charges")).charges).toMatchObject([{ tokens: 600 }]);
  await settle(await acquire(reserving(400)), { tokens: 0 });
  expect((await tryAcquire(reserving(401))).status).toBe(503);

  await settle(hold, { tokens: 100 });
  expect((await manager.limit("tokens")).remaining).toBe(900);
  expect((await manager.api.get("/charges")).charges).toMatchObject([{ tokens: 100 }]);
  expect((await tryAcquire(reserving(901))).status).toBe(503);
  expect((await tryAcquire(reserving(900))).status).toBe(200);
});

test("a waiter gets the slot of a hold that expires", async () => {
  await acquire({ tenant: randomUUID(), route: "narrow", ttl: "1s" });
  await settle(await acquire({ tenant: randomUUID(), route: "narrow" }));
});

test("the client keeps a hold past its ttl, and hears when it is lost", async () => {
  const { id: tenant, manager, steer } = await rig.tenant();
  const limiter = createLimiter({ url: rig.gateway.url, token: ADMIN_TOKEN });
  await using permit = await limiter.acquire({ tenant, ttlMs: 3000 });
  await sleep(3500);
  expect((await manager.limit("busy")).remaining).toBe(1);
  expect(permit.signal.aborted).toBe(false);
  await steer({ suspended: true });
  await expect.poll(() => permit.signal.reason?.code, { timeout: 5000 }).toBe("suspended");
});

test("a permit does not keep Node's process alive", async () => {
  const bundle = {
    entryPoints: ["src/client/index.ts"],
    bundle: true,
    format: "esm",
    write: false,
  };
  const script = `${buildSync(bundle).outputFiles[0].text}
    const limiter = createLimiter({ url: process.argv[1], token: process.argv[2] });
    console.log(typeof (await limiter.acquire({ tenant: "forgetful" })).id);`;
  const options = ["--input-type=module", "-e", script, rig.gateway.url, ADMIN_TOKEN];
  const { stdout } = await promisify(execFile)(process.execPath, options, { timeout: 20_000 });
  expect(stdout).toBe("string\n");
});
