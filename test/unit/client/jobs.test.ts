import { followJob, JobError, runJob, submitJob } from "sluicegate/client";
import { afterEach, beforeEach, expect, test, vi } from "vitest";

const ORIGIN = "https://gate.example.com";
const ADDRESS = `${ORIGIN}/_sluice/v1/jobs/j1`;
const RUNNING = { id: "j1", status: "running", poll_after_ms: 2000 };
const DONE = { id: "j1", status: "completed", result: { status: 200, bytes: 2 } };

const event = (name, data) => `event: ${name}\r\ndata: ${JSON.stringify(data)}\r\n\r\n`;
const job = (view) => () => Response.json(view);
const status = (code, headers) => () => new Response(null, { status: code, headers });
const accepted = status(202, { location: "/_sluice/v1/jobs/j1" });
const offline = () => Promise.reject(new TypeError("fetch failed"));

/** A stream that gives `text` a byte at a time, and then stays open until it is aborted. */
const stream = (text) => (signal) => {
  const body = new ReadableStream({
    start(controller) {
      for (const byte of Buffer.from(text)) controller.enqueue(Uint8Array.of(byte));
      signal.addEventListener("abort", () => controller.error(signal.reason));
    },
  });
  return new Response(body, { headers: { "content-type": "text/event-stream" } });
};

/** Runs `action` against a gateway that gives `replies` in turn, and lets the time pass that it needs. */
async function play(action, replies, options) {
  const sent = [];
  const startMs = Date.now();
  const fetch = async (url, init) => {
    sent.push({ ...init, url, headers: new Headers(init.headers), atMs: Date.now() - startMs });
    return (replies[sent.length - 1] ?? offline)(init.signal);
  };
  let outcome;
  void action(action === followJob ? ADDRESS : `${ORIGIN}/work`, { ...options, retry: { fetch } })
    .catch((error) => error)
    .then((value) => (outcome = value));
  while (!outcome) {
    await new Promise(setImmediate);
    if (!outcome) vi.advanceTimersToNextTimer();
  }
  expect(vi.getTimerCount()).toBe(0);
  return { outcome, sent, times: sent.map(({ atMs }) => atMs) };
}

beforeEach(() => {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "Date"] });
  vi.spyOn(Math, "random").mockReturnValue(0.5);
});
afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
});

test("after system.overloaded, it hangs up, polls at the pace asked, and reports each state once", async () => {
  const progress = { percent: 40, stage: "größe" };
  const events =
    event("job.progress", { jobId: "j1", status: "running", ...progress }) +
    ": ping\n" +
    event("system.overloaded", { poll_after_ms: 5000 });
  const seen = [];
  const { outcome, sent, times } = await play(
    followJob,
    [stream(events), job({ ...RUNNING, progress }), job(RUNNING), job(DONE)],
    { onProgress: (it) => seen.push(it) },
  );
  expect(outcome).toEqual(DONE);
  expect(sent[0].signal.aborted).toBe(true);
  expect(times).toEqual([0, 5000, 7000, 9000]);
  expect(seen).toEqual([
    { status: "running", ...progress },
    { status: "running", stage: "running" },
  ]);
});

test("a stream that falls silent, even inside its last event, is given up", async () => {
  const cut = event("job.completed", { ...DONE, status: "cut" }).slice(0, -2);
  const { outcome, times } = await play(followJob, [stream(cut), job(DONE)]);
  expect(outcome).toEqual(DONE);
  expect(times).toEqual([0, 30_500]);
});

test("polling outlasts an outage, and after five minutes says where to take the job up", async () => {
  const brief = await play(followJob, [...Array(20).fill(offline), job(DONE)]);
  expect(brief.outcome).toEqual(DONE);

  const { outcome, times } = await play(runJob, [accepted]);
  expect(outcome).toBeInstanceOf(JobError);
  expect(outcome).toMatchObject({ address: ADDRESS, cause: new TypeError("fetch failed") });
  expect(times.at(-1)).toBeGreaterThan(290_000);
  expect(times.at(-1)).toBeLessThanOrEqual(300_500);
});

test("a fault in onProgress is the caller's to see, and closes the stream", async () => {
  const issue = new Error("no such element");
  const onProgress = () => {
    throw issue;
  };
  const replies = [stream(event("job.progress", RUNNING))];
  const { outcome, sent } = await play(followJob, replies, { onProgress });
  expect(outcome).toBe(issue);
  expect(sent[0].signal.aborted).toBe(true);
});

test("credentials follow the job, and what describes the submission does not", async () => {
  const headers = { "x-api-key": "k", "content-type": "text/csv", "sluice-deadline": "1h" };
  const replies = [accepted, stream(event("job.completed", DONE)), status(200)];
  const { sent } = await play(runJob, replies, { headers, body: "a,b", credentials: "include" });
  expect(sent.map((it) => [it.method, it.url, it.body, [...it.headers.keys()].join()])).toEqual([
    [
      "POST",
      `${ORIGIN}/work`,
      "a,b",
      "content-type,idempotency-key,prefer,sluice-deadline,x-api-key",
    ],
    ["GET", `${ADDRESS}/events`, undefined, "accept,x-api-key"],
    ["GET", `${ADDRESS}/result`, undefined, "x-api-key"],
  ]);
  expect(sent.map(({ credentials }) => credentials)).toEqual(["include", "include", "include"]);
});

test("the gateway's refusal to give a result is not passed off as the upstream's answer", async () => {
  const replies = [accepted, stream(event("job.completed", DONE)), status(401)];
  const { outcome } = await play(runJob, replies);
  expect(outcome).toBeInstanceOf(JobError);
  expect(outcome.response.status).toBe(401);
});

test.for(["https://other.example.com/_sluice/v1/jobs/j1", "//other.example.com/", "/tasks/1"])(
  "a 202 that points to %s is no job, and is not followed",
  async (location) => {
    const { outcome, sent } = await play(submitJob, [status(202, { location })]);
    expect(outcome.message).toMatch(/not as a job/);
    expect(sent).toHaveLength(1);
  },
);

const acceptedAt = (url) => () =>
  Object.defineProperties(accepted(), { redirected: { value: true }, url: { value: url } });

test("a job that a redirect took to another origin is not sent the credentials", async () => {
  const { outcome, sent } = await play(runJob, [acceptedAt("https://other.example.com/work")], {
    headers: { authorization: "Bearer mine" },
  });
  expect(sent).toHaveLength(1);
  expect(outcome).toBeInstanceOf(JobError);
  expect(outcome.address).toBe("https://other.example.com/_sluice/v1/jobs/j1");
});

test("a redirect within the origin leads to the job", async () => {
  expect((await play(submitJob, [acceptedAt(`${ORIGIN}/work/`)])).outcome).toBe(ADDRESS);
});
