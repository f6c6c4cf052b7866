import { createFetch, globalFetch, type RetryOptions } from "./fetch.ts";
import { JobError } from "./job-error.ts";
import { listen, type Job, type JobProgress } from "./job-events.ts";
import { sleep } from "./sleep.ts";

const JOB_PATH = /^\/_sluice\/v1\/jobs\/[\w-]+$/;
/** The headers that belong to the submission alone. Any other may be the caller's credential. */
const SUBMISSION_HEADER = /^(?:content-.*|prefer|idempotency-key|sluice-.*)$/;
/** How long following a job waits out an outage, since the job itself outlasts one. */
const OUTAGE_MS_MAX = 5 * 60_000;
/** The span over which first polls are spread, since a deploy breaks every stream at once. */
const FIRST_POLL_MS_MAX = 1000;

/**
 * The options of `fetch`, plus those for following a job.
 *
 * @example
 * const options: JobOptions = { headers, body, retry: { waitMsMax: 60_000 } };
 * const response = await runJob(url, options);
 */
export interface JobOptions extends RequestInit {
  /** Called with the job's state, and again whenever its status, percent or stage changes. */
  readonly onProgress?: (progress: JobProgress) => void;
  /** How each request about the job is retried. */
  readonly retry?: RetryOptions;
}

/** Makes an idempotency key. Unlike `randomUUID`, this works on a page served over plain HTTP. */
function randomKey(): string {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

function submit(url: string | URL, { retry, ...init }: JobOptions): Promise<Response> {
  const headers = new Headers(init.headers);
  headers.append("prefer", "respond-async");
  if (!headers.has("idempotency-key")) headers.set("idempotency-key", randomKey());
  return createFetch(retry)(url, { method: "POST", ...init, headers });
}

/**
 * The address of the job that a response accepted. Credentials go there, so it must be on the
 * submission's origin.
 */
async function addressIn(response: Response, url: string | URL): Promise<string | undefined> {
  const path = response.headers.get("location") ?? "";
  if (response.status !== 202 || !JOB_PATH.test(path)) return undefined;
  await response.body?.cancel().catch(() => {});
  const address = new URL(path, response.url || url);
  // A Request resolves a relative address as `fetch` did.
  if (response.redirected && address.origin !== new URL(new Request(url).url).origin) {
    const message = `The submission was redirected, and ${address.origin} took the job. Submit there, if it may have the credentials.`;
    throw new JobError(message, { address: address.href });
  }
  return address.href;
}

function getInit(init: RequestInit): RequestInit {
  const headers = [...new Headers(init.headers)].filter(([name]) => !SUBMISSION_HEADER.test(name));
  return { ...init, method: "GET", body: undefined, headers };
}

/** Fetches the job, or what lies at `path` below it, and retries through an outage. */
async function read<Value>(
  address: string,
  path: string,
  options: JobOptions,
  take: (response: Response) => Promise<Value | undefined>,
): Promise<Value> {
  const send = createFetch({ attemptsMax: Infinity, waitMsMax: OUTAGE_MS_MAX, ...options.retry });
  const fail = (cause: unknown): never => {
    options.signal?.throwIfAborted();
    throw new JobError("The job could not be reached. It may still be running.", {
      address,
      cause,
    });
  };
  const response = await send(address + path, getInit(options)).catch(fail);
  const value = await take(response).catch(fail);
  if (value !== undefined) return value;
  throw new JobError(`The job could not be read: the answer was ${response.status}.`, {
    address,
    response,
  });
}

function changesOnly(onProgress: JobOptions["onProgress"]): (progress: JobProgress) => void {
  let last: JobProgress | undefined;
  return ({ status, percent, stage = status }) => {
    if (last?.status === status && last.percent === percent && last.stage === stage) return;
    last = { status, percent, stage };
    onProgress?.({ ...last });
  };
}

/**
 * Submits a request as a job, by default with POST, and resolves with the job's address.
 *
 * @example
 * const address = await submitJob("/reports/sales", { headers, body });
 * localStorage.setItem("report", address);
 */
export async function submitJob(url: string | URL, options: JobOptions = {}): Promise<string> {
  const response = await submit(url, options);
  const address = await addressIn(response, url);
  if (address) return address;
  const message = response.ok
    ? "The request ran at once, and not as a job. Set `jobs = true` on its route."
    : `The job was not accepted: the answer was ${response.status}.`;
  throw new JobError(message, { response });
}

/**
 * Resolves with the job once it has ended, in whatever way. Aborting leaves the job running.
 *
 * @example
 * const job = await followJob(address, { headers, onProgress: ({ percent }) => show(percent) });
 */
export async function followJob(address: string, options: JobOptions = {}): Promise<Job> {
  const { signal, retry } = options;
  signal?.throwIfAborted();
  const report = changesOnly(options.onProgress);
  const heard = await listen(address, retry?.fetch ?? globalFetch, getInit(options), report);
  if ("job" in heard) return heard.job;

  let waitMs = heard.pollAfterMs ?? Math.random() * FIRST_POLL_MS_MAX;
  for (;;) {
    await sleep(waitMs, signal);
    const job = await read(address, "", options, async (response) =>
      response.ok ? ((await response.json()) as Job) : undefined,
    );
    if (job.poll_after_ms === undefined) return job;
    report({ status: job.status, ...job.progress });
    waitMs = job.poll_after_ms;
  }
}

/**
 * Like `fetch`, by way of a job: resolves with the upstream's answer, or with the refusal if there
 * was no job. A job that ends without an answer throws a JobError.
 *
 * @example
 * const response = await runJob("/reports/sales", { body, onProgress: ({ percent }) => show(percent) });
 */
export async function runJob(url: string | URL, options: JobOptions = {}): Promise<Response> {
  const answer = await submit(url, options);
  const address = await addressIn(answer, url);
  if (!address) return answer;

  const job = await followJob(address, options);
  const { status, result, last_error: error } = job;
  if (!result || (status !== "completed" && status !== "failed")) {
    const message = `The job ended as ${status}. ${error?.message ?? ""}`.trim();
    throw new JobError(message, { address, job });
  }
  return read(address, "/result", options, async (response) =>
    response.status === result.status ? response : undefined,
  );
}
