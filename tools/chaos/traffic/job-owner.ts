import { isFinal, type Call, type Job } from "../record.ts";
import type { Client, Wish } from "./client.ts";

const REPEATED_SHARE = 0.15;
const CANCELED_SHARE = 0.05;

interface JobView {
  readonly id: string;
  readonly status: string;
  readonly last_error?: { readonly code: string };
}

/** Submits one tenant's jobs, and follows each that was accepted to its end. */
export class JobOwner {
  readonly #client: Client;
  readonly #unfinished = new Set<Job>();
  /** Every tenant counts from 0, so all of them use the same keys. */
  #keys = 0;

  constructor(client: Client) {
    this.#client = client;
  }

  /** As the manual says, a submission with no answer or a 503 is sent again under its key. */
  async submit(wish: Wish, seed: number): Promise<Call[]> {
    const client = this.#client;
    const original = await client.call({ ...wish, key: `key-${this.#keys++}` }, seed);
    await this.#accept(original);
    const isInDoubt = original.status === undefined || original.status === 503;
    if (wish.client === "oversize" || !(isInDoubt || client.dice.chance(REPEATED_SHARE)))
      return [original];
    const repeat = await client.call(
      { ...wish, client: "well", key: original.key, original },
      seed,
    );
    await this.#accept(repeat);
    return [original, repeat];
  }

  /** Returns how many are still unfinished. */
  async poll(): Promise<number> {
    for (const job of this.#unfinished) if (await this.#read(job)) this.#unfinished.delete(job);
    return this.#unfinished.size;
  }

  /** Returns whether the whole list could be read. */
  async list(): Promise<boolean> {
    const client = this.#client;
    for (let query = "limit=200"; ;) {
      const { body } = await client.ask<{ jobs?: JobView[]; next_cursor?: string }>(
        "GET",
        `/jobs?${query}`,
      );
      if (!body?.jobs) return false;
      for (const { id, status } of body.jobs) {
        const job = client.record.jobs.get(id);
        if (job) job.listedStatus = status;
        if (job && job.call.tenant !== client.tenant)
          client.record.peeks.push({ tenant: client.tenant, job, status: 200 });
      }
      if (body.next_cursor === undefined) return true;
      query = `limit=200&cursor=${body.next_cursor}`;
    }
  }

  /** Tries to read or cancel a job of the tenant that had one accepted last. */
  async peek(): Promise<void> {
    const client = this.#client;
    const { calls, jobs, peeks } = client.record;
    const theirs = calls.findLast(({ jobId, tenant }) => jobId && tenant !== client.tenant);
    const job = jobs.get(theirs?.jobId ?? "");
    if (!job) return;
    const [method, part] = client.dice.pick([
      ["GET", ""],
      ["GET", "/result"],
      ["DELETE", ""],
    ] as const);
    const { status } = await client.ask(method, `/jobs/${job.id}${part}`);
    peeks.push({ tenant: client.tenant, job, status });
  }

  async #accept(call: Call): Promise<void> {
    const client = this.#client;
    const { jobs } = client.record;
    const id = call.jobId;
    if (id === undefined || jobs.has(id)) return;
    const job: Job = { id, call: call.original ?? call, acceptedAtMs: Date.now() };
    jobs.set(id, job);
    this.#unfinished.add(job);
    if (!client.dice.chance(CANCELED_SHARE)) return;
    job.canceledAtMs = Date.now();
    await client.ask("DELETE", `/jobs/${id}`);
  }

  /** Returns whether there is nothing more to learn of it. */
  async #read(job: Job): Promise<boolean> {
    const { status, body } = await this.#client.ask<JobView>("GET", `/jobs/${job.id}`);
    if (status === 404) job.status = "missing";
    if (status === 200) job.status = body?.status;
    job.errorCode = body?.last_error?.code;
    if (job.status !== "completed") return status === 404 || isFinal(job.status);
    const result = await this.#client.ask<{ mark?: string }>("GET", `/jobs/${job.id}/result`);
    job.resultMark = result.body?.mark;
    return result.status === 200;
  }
}
