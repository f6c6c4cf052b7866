import { describe, expect, test } from "vitest";
import { checkPromise, PROMISES } from "../../../tools/chaos/checks/index.ts";
import {
  BODY_BYTES_MAX,
  EVENT_BYTES_MAX,
  HOT_RATE,
  ISOLATES,
  MESSAGE_BYTES_MAX,
  QUEUE_MAX,
} from "../../../tools/chaos/policy.ts";
import { RunRecord } from "../../../tools/chaos/record.ts";

const tenantOf = (role) => ({ name: role, role, algorithm: "token-bucket" });
const [BUSY, LONE, QUIET, KEYED, PAYING] = ["busy", "lone", "quiet", "keyed", "paying"].map(
  tenantOf,
);
const HOT = { ...tenantOf("hot"), algorithm: "fixed-window" };
const MIB = 2 ** 20;

/** A small run in which every promise holds. */
function soundRun() {
  const record = new RunRecord();
  const add = (tenant, sentAtMs, more) => {
    const call = {
      id: record.calls.length,
      tenant,
      user: "ann",
      route: "plain",
      client: "well",
      upstream: "well",
      isStream: false,
      sentAtMs,
      answeredAtMs: sentAtMs + 20,
      endedAtMs: sentAtMs + 30,
      ending: "whole",
      visits: [],
      ...more,
    };
    record.calls.push(call);
    return call;
  };
  const serve = (tenant, sentAtMs, more) => {
    const visit = {
      upstream: "open",
      tenant: tenant.name,
      user: "ann",
      idempotencyKey: tenant.name,
      bodyBytes: 10,
      atMs: sentAtMs + 5,
      doneAtMs: sentAtMs + 15,
    };
    const mark = `${tenant.name}/${record.calls.length}`;
    return add(tenant, sentAtMs, { status: 200, mark, visits: [visit], ...more });
  };
  const refuse = (tenant, sentAtMs) =>
    add(tenant, sentAtMs, {
      status: 429,
      code: "rate_limited",
      retryAfterMs: 1200,
      retryAfterSeconds: 2,
    });

  const stream = { isComplete: true, largestEventBytes: 10, largestProgressBytes: 10 };
  const plain = serve(BUSY, 1000);
  const streamed = serve(BUSY, 1100, { route: "events", isStream: true, stream });
  const submission = serve(BUSY, 1200, { route: "job", status: 202, jobId: "j" });
  const calls = [plain, streamed, submission, refuse(BUSY, 1300)];
  const reading = (atMs, requests) => ({
    startMs: atMs,
    endMs: atMs,
    requests,
    tokens: 0,
    heldTokens: 0,
    slotsHeld: 0,
  });
  const round = { tenant: BUSY, calls, before: reading(900, 0), after: reading(2000, 3) };
  const job = {
    id: "j",
    call: submission,
    acceptedAtMs: 1230,
    status: "completed",
    listedStatus: "completed",
    resultMark: submission.mark,
  };
  const refused = refuse(LONE, 1000);
  const retry = serve(LONE, 2220);
  const quiet = serve(QUIET, 1000);
  const talk = (sentAtMs) => {
    const end = {
      sentMessages: 2,
      sentBytes: 9,
      receivedMessages: 2,
      largestMessageBytes: 5,
      closeCode: 4001,
    };
    const socket = { ...end, act: "close", actedAtMs: sentAtMs + 28 };
    const call = serve(BUSY, sentAtMs, { route: "socket", status: 101, mark: undefined, socket });
    Object.assign(call.visits[0], { doneAtMs: undefined, socket: end });
    return { call, client: socket, upstream: end };
  };
  const socket = talk(20_000);
  const download = serve(BUSY, 21_000, {
    route: "download",
    client: "pause",
    upstream: "flood",
    ending: "broken",
    reply: { isUnchanged: true, isComplete: false },
    stall: { slotsHeld: 0, isUpstreamClosed: true },
  });
  download.visits[0].writtenBytes = 8 * MIB;

  const apiKey = { tenant: KEYED, revocation: { startMs: 2000, endMs: 2010 } };
  const denied = { apiKey, status: 401, code: "unauthorized" };
  const keyed = {
    apiKey,
    early: serve(KEYED, 1000, { apiKey }),
    racing: serve(KEYED, 2009, { apiKey }),
    queued: add(KEYED, 1995, { ...denied, route: "held" }),
    standing: serve(KEYED, 1975, {
      apiKey,
      route: "events",
      upstream: "endless",
      isStream: true,
      stream: { ...stream, isComplete: false, errorCode: "revoked" },
    }),
    late: add(KEYED, 4000, denied),
  };
  const books = {
    tenant: PAYING,
    rows: [],
    creditNanos: 25e6,
    heldNanos: 0,
    lostNanos: { credit: 0 },
    lostTokens: 0,
    reported: { tokens: 0, nanos: 0 },
  };
  /** Adds a row, and keeps the limits and the report in step with it. */
  const charge = (requestId, tokens, nanos, basis) => {
    books.rows.push({ requestId, tokens, nanos, basis });
    books.reported.tokens = books.lostTokens += tokens;
    books.reported.nanos = books.lostNanos.credit += nanos;
  };
  /** A call that the provider bills 10.2 million nanos for. */
  const buy = (sentAtMs, ...row) => {
    const call = serve(PAYING, sentAtMs, { route: "billed" });
    const bill = { input: 100, output: 1000, nanos: 10.2e6 };
    Object.assign(call.visits[0], { requestId: `r${call.id}`, bill });
    charge(`r${call.id}`, ...(row.length > 0 ? row : [1100, bill.nanos, "reported"]));
  };
  buy(100_000);
  record.payments.push({ tenant: PAYING, nanos: 25e6, atMs: 0 });
  record.books.push(books);
  const kill = (atMs) => record.faults.push({ kind: "SIGKILL", startMs: atMs, endMs: atMs });
  record.keys.push(apiKey);
  record.rounds.push(round);
  record.jobs.set(job.id, job);
  record.scales.push({ amount: 1, startMs: 0, endMs: 0 });
  record.edits.push({ tenant: BUSY, limit: "own-slots", amount: 1, startMs: 0, endMs: 0 });
  const abort = ({ name }, atMs) =>
    record.faults.push({
      kind: "abort",
      target: { binding: "TENANT", name },
      startMs: atMs,
      endMs: atMs,
    });
  const leased = ISOLATES.map((isolate) => serve(HOT, 200_000, { isolate, isLeased: true }));
  abort(HOT, 200_100);
  return {
    record,
    leased,
    plain,
    streamed,
    round,
    job,
    refused,
    retry,
    quiet,
    socket,
    download,
    keyed,
    serve,
    talk,
    abort,
    kill,
    books,
    charge,
    buy,
  };
}

function brokenBy(spoil) {
  const run = soundRun();
  spoil(run);
  return PROMISES.filter((promise) => checkPromise(promise, run.record).breaches.length > 0);
}

const refuseAgain = ({ retry, refused }) =>
  Object.assign(retry, {
    status: 429,
    code: refused.code,
    retryAfterMs: 5,
    retryAfterSeconds: 1,
    visits: [],
    mark: undefined,
  });
const failQuiet = ({ quiet }) =>
  Object.assign(quiet, { status: 503, code: "limiter_unavailable", visits: [], mark: undefined });
const overlap = ({ serve }) => [serve(BUSY, 5000), serve(BUSY, 5008)];
const closeBoth = ({ client, upstream }, closeCode, act) => {
  Object.assign(client, { closeCode, act });
  upstream.closeCode = closeCode;
};
const EXPIRED = [10, 20_000, "estimated"];
const heaps = (mebibytes) => ({ gateway: MIB, "front-1": MIB, "front-2": mebibytes * MIB });

test("a sound run breaks nothing, and gives every promise something to judge", () => {
  expect(brokenBy(() => {})).toEqual([]);
  for (const promise of PROMISES)
    expect(checkPromise(promise, soundRun().record).tallies.size).toBeGreaterThan(0);
});

test.each([
  ["limits", "a forgotten charge", ({ round }) => round.after.requests--],
  ["limits", "a call beyond an edited number of slots", overlap],
  [
    "limits",
    "a burst beyond the rate",
    ({ serve }) => Array.from({ length: 13 }, (_, at) => serve(BUSY, 9000 + 20 * at)),
  ],
  ["limits", "a call beyond a balance", ({ plain }) => (plain.route = "pooled")],
  ["refusals", "one charge too many", ({ round }) => round.after.requests++],
  ["refusals", "a token that no call used", ({ round }) => round.after.tokens++],
  [
    "refusals",
    "more than a lease across a fault",
    ({ round, abort }) => [abort(BUSY, 1500), (round.after.requests += 4)],
  ],
  ["slots", "a tenant's slot that stays taken", ({ round }) => round.after.slotsHeld++],
  ["slots", "an upstream's", ({ record }) => record.rests.push({ name: "pool", inUse: 1 })],
  ["slots", "a timer that is left", ({ record }) => (record.hasTimersLeft = true)],
  ["waits", "a second refusal", refuseAgain],
  ["waits", "a wait that is rounded down", ({ refused }) => (refused.retryAfterSeconds = 1)],
  ["streams", "a flaw", ({ streamed }) => (streamed.stream.flaw = "swapped")],
  ["streams", "a silent end", ({ streamed }) => (streamed.stream.isComplete = false)],
  [
    "bounds",
    "a large event",
    ({ streamed }) => (streamed.stream.largestEventBytes = EVENT_BYTES_MAX + 1),
  ],
  [
    "bounds",
    "a large body",
    ({ plain }) => [
      Object.assign(plain, { client: "oversize", status: 413 }),
      (plain.visits[0].bodyBytes = BODY_BYTES_MAX + 1),
    ],
  ],
  ["bounds", "a long queue", ({ record }) => record.queueLengths.push(QUEUE_MAX + 1)],
  [
    "bounds",
    "a flood that is read on",
    ({ download }) => (download.visits[0].writtenBytes = 64 * MIB),
  ],
  [
    "bounds",
    "a growing heap in any isolate",
    ({ record }) => record.liveBytes.push(...[9, 11, 13].map(heaps)),
  ],
  ["limits", "a socket beyond the stream slots", ({ talk }) => [talk(20_002), talk(20_004)]],
  ["slots", "a slot that a paused reader keeps", ({ download }) => download.stall.slotsHeld++],
  [
    "slots",
    "an upstream that it keeps",
    ({ download }) => (download.stall.isUpstreamClosed = false),
  ],
  ["streams", "a cut reply that looks whole", ({ download }) => (download.ending = "whole")],
  ["streams", "a changed reply", ({ download }) => (download.reply.isUnchanged = false)],
  ["streams", "a wrong message to the client", ({ socket }) => (socket.client.flaw = "swapped")],
  ["streams", "one to the upstream", ({ socket }) => (socket.upstream.flaw = "swapped")],
  ["streams", "a message that nobody sent", ({ socket }) => socket.client.receivedMessages++],
  [
    "streams",
    "a close that overtakes a message",
    ({ socket }) => socket.upstream.receivedMessages--,
  ],
  [
    "streams",
    "a socket that ends with no code",
    ({ socket }) => (socket.upstream.closeCode = 1006),
  ],
  ["streams", "a code without its cause", ({ socket }) => (socket.upstream.closeCode = 1013)],
  [
    "bounds",
    "a large message",
    ({ socket }) => (socket.client.largestMessageBytes = MESSAGE_BYTES_MAX + 1),
  ],
  [
    "bounds",
    "a socket's flood that is read on",
    ({ socket }) => [(socket.call.client = "flood"), (socket.client.sentBytes = 64 * MIB)],
  ],
  [
    "keys",
    "a revoked key's call at the upstream",
    ({ keyed }) => (keyed.late.visits = keyed.early.visits),
  ],
  ["keys", "a revoked key that is not told so", ({ keyed }) => (keyed.late.status = 429)],
  ["keys", "a queued call that is sent", ({ keyed }) => (keyed.queued.visits = keyed.early.visits)],
  ["keys", "a call that is sent long after", ({ keyed }) => (keyed.racing.visits[0].atMs = 6000)],
  ["keys", "a stream that outlives its key", ({ keyed }) => (keyed.standing.endedAtMs = 12_000)],
  [
    "keys",
    "a revocation that is never answered",
    ({ keyed }) => (keyed.apiKey.revocation.endMs = Infinity),
  ],
  [
    "keys",
    "a live key that is refused",
    ({ keyed, abort }) => [abort(KEYED, 1010), (keyed.early.status = 401)],
  ],
  [
    "tenants",
    "a time-out before a good upstream",
    ({ quiet }) => Object.assign(quiet, { status: 504, code: "upstream_timeout", endedAtMs: 5000 }),
  ],
  ["jobs", "a job that never ends", ({ job }) => (job.status = "running")],
  ["jobs", "a job that vanishes", ({ job }) => delete job.listedStatus],
  ["jobs", "a wrong result", ({ job }) => (job.resultMark = "busy/99")],
  ["jobs", "a death without a cause", ({ job }) => (job.status = job.listedStatus = "dead")],
  ["tenants", "a forged name", ({ plain }) => (plain.visits[0].tenant = "somebody-else")],
  ["tenants", "another's answer", ({ plain, quiet }) => (quiet.mark = plain.mark)],
  [
    "tenants",
    "a look at another's job",
    ({ record, job }) => record.peeks.push({ tenant: QUIET, job, status: 200 }),
  ],
  ["tenants", "harm from another's fault", (run) => [failQuiet(run), run.abort(BUSY, 1010)]],
  ["budgets", "a bill above the credit", ({ buy }) => [buy(100_100), buy(100_200)]],
  [
    "budgets",
    "spending what a killed call still holds",
    ({ buy, kill }) => [buy(101_000, ...EXPIRED), kill(101_010), buy(120_000)],
  ],
  ["limits", "an isolate that leased nothing", ({ leased }) => (leased[0].isLeased = false)],
  ["limits", "no abort under a live lease", ({ record }) => record.faults.pop()],
  [
    "limits",
    "leases that overfill a window",
    ({ serve }) => Array.from({ length: HOT_RATE.amount + 1 }, (_, at) => serve(HOT, 200_200 + at)),
  ],
  ["budgets", "a payment that counts twice", ({ books }) => (books.creditNanos *= 2)],
  ["bills", "a nano that only a limit lost", ({ books }) => books.lostNanos.credit++],
  ["bills", "a token that only the report has", ({ books }) => books.reported.tokens++],
  ["bills", "a hold that stays", ({ books }) => books.heldNanos++],
  ["bills", "an estimate without a kill", ({ buy }) => buy(101_000, ...EXPIRED)],
  ["bills", "a second row", ({ books, charge }) => charge(books.rows[0].requestId, 0, 0)],
  ["bills", "a charge that nobody billed", ({ charge }) => charge("other", ...EXPIRED)],
  [
    "bills",
    "a killed call that costs its reservation",
    ({ buy, kill }) => [buy(101_000, 2000, 20e6, "estimated"), kill(101_010)],
  ],
])("%s alone is broken by %s", (promise, _title, spoil) => {
  expect(brokenBy(spoil)).toEqual([promise]);
});

describe("a stated exception excuses", () => {
  test.each([
    ["slots that a restarted object forgot", (run) => [overlap(run), run.abort(BUSY, 5007)]],
    [
      "a precharge that a crash cost",
      ({ round, abort }) => [abort(BUSY, 1500), (round.after.requests += 3)],
    ],
    [
      "a socket's 1012 after a restart",
      (run) => [closeBoth(run.socket, 1012), run.abort(BUSY, 20_010)],
    ],
    [
      "the messages behind one that is too large",
      ({ socket }) => [
        closeBoth(socket, 1009, "oversize"),
        (socket.call.client = "oversize"),
        socket.upstream.receivedMessages--,
      ],
    ],
    [
      "the output of a killed call, once its hold has expired",
      ({ buy, kill }) => [buy(101_000, ...EXPIRED), kill(101_010), buy(131_000)],
    ],
    [
      "tokens that an earlier call held",
      ({ round }) => [(round.before.heldTokens = 5), (round.after.tokens += 5)],
    ],
    ["a crash during a wait", (run) => [refuseAgain(run), run.abort(LONE, 1500)]],
    ["a failure of the tenant's own object", (run) => [failQuiet(run), run.abort(QUIET, 1010)]],
  ])("%s", (_title, spoil) => {
    expect(brokenBy(spoil)).toEqual([]);
  });
});
