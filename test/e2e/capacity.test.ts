import { describe, expect } from "vitest";
import { tally } from "../support/caller.ts";
import { SSE } from "../support/events.ts";
import { charged } from "../support/llm-rig.ts";
import {
  answer,
  chat,
  completion,
  expectShed,
  reset,
  usePools,
  verdictOf,
} from "../support/pools.ts";
import { startStream } from "../support/provider.ts";
import { eventually } from "../support/wire.ts";

const { rig, addPool, poolTest } = usePools();

const slots = (concurrent) => ({ capacity: { concurrent }, adaptive: false });
const LLM = { route: { protocol: "openai" } };
const NOTHING = { requests: 0, tokens: 0, spend: 0 };

describe("concurrent", () => {
  poolTest(
    "the upstream never has more calls at once than its capacity, whoever sends them",
    { ...slots(3), classes: { all: {} } },
    async (pool) => {
      const inFlight = { now: 0, most: 0 };
      pool.reply = (response) => {
        inFlight.most = Math.max(inFlight.most, ++inFlight.now);
        response.write("begun");
        setTimeout(() => {
          inFlight.now--;
          response.end();
        }, 40);
      };
      const callers = await Promise.all(Array.from({ length: 6 }, () => rig.caller()));
      const verdicts = callers.flatMap((it) => Array.from({ length: 10 }, () => pool.verdict(it)));

      expect(tally(await Promise.all(verdicts))).toEqual({ 200: 60 });
      expect(inFlight.most).toBe(3);
    },
  );

  poolTest(
    "without classes, a call over capacity is shed at once, and is free",
    slots(1),
    async (pool, caller) => {
      const held = await pool.hold(await rig.caller());
      expectShed(await pool.send(caller), "overloaded");
      expect(pool.calls).toHaveLength(1);
      await eventually(() => charged(caller)).toEqual(NOTHING);

      await held.finish();
      await eventually(() => pool.verdict(caller)).toBe("200");
    },
  );

  const ENDINGS = {
    "the answer's last byte": ({ response }) => response.end(),
    "an upstream that breaks": ({ response }) => reset(response),
    "a caller that resets": ({ client }) => client.reset(),
  };
  for (const [ending, end] of Object.entries(ENDINGS)) {
    for (const type of ["text/plain", SSE]) {
      poolTest(
        `a slot for ${type} is held past the headers, and freed by ${ending}`,
        slots(1),
        async (pool, caller) => {
          const held = await pool.hold(caller, { method: "POST", body: "" });
          held.response.writeHead(200, { "content-type": type }).write("data: begun\n\n");
          await held.client.head;
          expect(await pool.verdict(caller)).toBe("503 overloaded");

          end(held);
          await eventually(() => pool.verdict(caller)).toBe("200");
        },
      );
    }
  }

  poolTest("a time-out frees its slot", { ...slots(1), timeout: "500ms" }, async (pool, caller) => {
    const { client } = await pool.hold(caller);
    expect(verdictOf(await client.finished())).toBe("504 upstream_timeout");
    await eventually(() => pool.verdict(caller)).toBe("200");
  });

  poolTest("a standing stream holds no slot once it is open", slots(1), async (pool, caller) => {
    const { client, response } = await pool.hold(caller, { headers: { accept: SSE } });
    startStream(response);
    await eventually(() => pool.verdict(caller)).toBe("200");
    response.write("data: still open\n\n");
    await eventually(client.text).toContain("still open");
  });

  poolTest(
    "a call takes its route's cost in slots",
    { ...slots(5), route: { cost: 2 } },
    async (pool, caller) => {
      await pool.hold(caller);
      await pool.hold(caller);
      expect(await pool.verdict(caller)).toBe("503 overloaded");
    },
  );

  poolTest(
    "tokens_per_slot makes a heavy call take several slots",
    { ...slots(4), ...LLM, tokens_per_slot: 1000 },
    async (pool, caller) => {
      await pool.hold(caller, chat({ cap: 2500 }));
      expect(await pool.verdict(await rig.caller(), chat({ cap: 1500 }))).toBe("503 overloaded");
      await pool.hold(caller, chat({ cap: 500 }));
      expect(await pool.verdict(caller, chat({ cap: 1 }))).toBe("503 overloaded");
    },
  );

  const other = addPool(slots(1));
  poolTest(
    "a slow upstream does not delay another",
    { ...slots(1), classes: { all: {} } },
    async (pool, caller) => {
      await pool.hold(caller);
      for (let waiting = 0; waiting < 10; waiting++) await pool.enqueue(caller);
      expect(await other.verdict(caller)).toBe("200");
      expect(pool.calls).toHaveLength(1);
    },
  );

  poolTest(
    "an upstream that protects nothing costs no call to an object",
    {},
    async (pool, caller) => {
      expect(await pool.verdict(caller)).toBe("200");
      expect(await pool.asks()).toBe(0);
    },
  );
});

describe("rates", () => {
  // A chat reserves a little over 1,000 tokens and 0.01.
  const TWO_CALLS = { requests: "2/month", tokens: "2500/month", spend: "0.025/month" };

  for (const [meter, rate] of Object.entries(TWO_CALLS)) {
    poolTest(
      `all tenants share one ${meter} rate`,
      { capacity: { [meter]: rate }, ...LLM },
      async (pool, caller) => {
        await pool.hold(await rig.caller(), chat());
        await pool.hold(await rig.caller(), chat());
        const verdict = meter === "requests" ? "503 overloaded" : "429 budget_held";
        const third = await pool.send(caller, chat());
        expect(verdictOf(third)).toBe(verdict);
        expect(third.headers).toHaveProperty("retry-after");
        await eventually(() => charged(caller)).toEqual(NOTHING);
      },
    );
  }

  poolTest(
    "what a call did not use comes back",
    { capacity: { tokens: "1500/month" }, ...LLM },
    async (pool, caller) => {
      pool.reply = completion({ input: 10, output: 10 });
      expect(await pool.verdict(caller, chat())).toBe("200");
      await eventually(() => pool.verdict(caller, chat())).toBe("200");
    },
  );

  poolTest(
    "with refund = false the upstream keeps the reservation, while the tenant pays for what it used",
    { capacity: { tokens: "1500/month", refund: false }, ...LLM },
    async (pool, caller) => {
      pool.reply = completion({ input: 10, output: 10 });
      expect(await pool.verdict(caller, chat())).toBe("200");
      await eventually(() => charged(caller)).toMatchObject({ tokens: 20 });
      expect(await pool.verdict(caller, chat({ cap: 300 }))).toBe("200");
      expect(await pool.verdict(caller, chat())).toBe("503 overloaded");
    },
  );

  poolTest(
    "with a class, a call waits for the refill",
    { capacity: { requests: "4/s" }, classes: { all: {} } },
    async (pool, caller) => {
      const startMs = performance.now();
      const verdicts = await Promise.all(Array.from({ length: 8 }, () => pool.verdict(caller)));
      expect(tally(verdicts)).toEqual({ 200: 8 });
      expect(pool.calls.at(-1).atMs - startMs).toBeGreaterThan(950);
    },
  );

  const TOO_SMALL = {
    tokens: { capacity: { tokens: "5/min" }, ...LLM },
    slots: { ...slots(2), route: { ...LLM.route, cost: 3 } },
  };
  for (const [what, settings] of Object.entries(TOO_SMALL)) {
    poolTest(
      `a call that needs more ${what} than there ever are is told not to return`,
      { ...settings, classes: { all: {} } },
      async (pool, caller) => {
        const response = await pool.send(caller, chat());
        expect(verdictOf(response)).toBe("429 cost_exceeds_limit");
        expect(response.headers).not.toHaveProperty("retry-after");
        await eventually(() => charged(caller)).toEqual(NOTHING);
      },
    );
  }

  poolTest(
    "what was spent survives SIGKILL",
    { capacity: { requests: "3/month" } },
    async (pool, caller) => {
      expect(await pool.inTurn(3, caller)).toEqual(["200", "200", "200"]);
      await rig.gateway.crashAndRestart();
      expect(await pool.verdict(caller)).toBe("503 overloaded");
    },
  );
});

describe("adaptive concurrency", () => {
  /** How many of eight simultaneous calls reach the upstream. */
  async function admittedOfEight(pool) {
    const callers = await Promise.all(Array.from({ length: 8 }, () => rig.caller()));
    const holds = await Promise.allSettled(callers.map((caller) => pool.hold(caller)));
    return holds.filter((hold) => hold.status === "fulfilled");
  }

  async function overload(pool, status) {
    const held = await admittedOfEight(pool);
    expect(held).toHaveLength(8);
    await Promise.all(held.map(({ value }) => value.finish(answer(status))));
  }

  /** Slots are freed just after their answers, so one round could find some still taken. */
  async function mostAdmitted(pool) {
    let most = 0;
    for (let round = 0; round < 3; round++) {
      const held = await admittedOfEight(pool);
      most = Math.max(most, held.length);
      await Promise.all(held.map(({ value }) => value.finish(answer(500))));
    }
    return most;
  }

  for (const status of [429, 503, 529]) {
    poolTest(`a ${status} cuts it`, { capacity: { concurrent: 8 } }, async (pool) => {
      await overload(pool, status);
      expect(await mostAdmitted(pool)).toSatisfy((most) => most > 0 && most < 8);
    });
  }

  poolTest("adaptive = false keeps the ceiling", slots(8), async (pool) => {
    await overload(pool, 503);
    expect(await mostAdmitted(pool)).toBe(8);
  });

  poolTest(
    "an upstream's Retry-After pauses dispatch for the tenant that met it only",
    { capacity: { concurrent: 1 }, classes: { all: {} } },
    async (pool, caller) => {
      const held = await pool.hold(caller);
      const waiter = await pool.enqueue(caller, { label: "paused" });
      await pool.enqueue(await rig.caller(), { label: "other" });
      const refusedMs = performance.now();
      await held.finish(answer(429, { "retry-after": "1" }));

      expect(verdictOf(await waiter.finished())).toBe("200");
      expect(pool.labels()).toEqual(["", "other", "paused"]);
      expect(pool.calls[2].atMs - refusedMs).toBeGreaterThan(950);
    },
  );

  poolTest("that pause is bounded", { capacity: { concurrent: 1 } }, async (pool, caller) => {
    pool.willReply(answer(429, { "retry-after": "86400" }));
    await pool.send(caller);
    const response = await pool.send(caller);
    expectShed(response, "overloaded");
    expect(Number(response.headers["retry-after"])).toBeLessThan(300);
  });
});

describe("an Upstream object that restarts", () => {
  // Admitting the waiters would release the whole backlog at once.
  for (const choice of ["refuse", "admit"]) {
    poolTest(
      `with on_error = "${choice}" a waiter is refused and refunded, and the call in flight finishes`,
      { ...slots(1), classes: { all: {} }, route: { on_error: choice } },
      async (pool, caller) => {
        const held = await pool.hold(await rig.caller());
        const waiter = await pool.enqueue(caller);
        await rig.gateway.abortUpstream(pool.name);

        expectShed(await waiter.finished(), "limiter_unavailable");
        await eventually(() => charged(caller)).toEqual(NOTHING);
        expect(await held.finish()).toMatchObject({ status: 200, complete: true });
        await eventually(() => pool.verdict(caller)).toBe("200");
      },
    );
  }
});

poolTest(
  "a policy that reserves too many slots or names an unknown class is an error",
  {},
  async (pool, caller) => {
    const classes = { a: { reserved: 3 }, b: { reserved: 2 } };
    await rig.gateway.crashAndRestart({
      plans: { free: { class: "gold" } },
      upstreams: { app: { url: rig.upstream.url, capacity: { concurrent: 4 }, classes } },
      routes: [{ name: "all", path: "/*", upstream: "app", public: true, class: "silver" }],
    });
    expect(await pool.verdict(caller)).toBe("500 bad_policy");
    for (const path of ["upstreams.app.classes", "plans.free.class", "routes[0].class"]) {
      await eventually(() => rig.gateway.output.join("\n")).toContain(path);
    }
    await rig.gateway.crashAndRestart();
  },
);
