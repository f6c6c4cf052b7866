import * as z from "zod";
import type { PolicyInput } from "../../../src/policy/schema.ts";
import { throwawayPolicy } from "../../scripts/lib/local-policy.ts";
import { signToken } from "../../scripts/lib/tokens.ts";
import { startRuntime } from "../../workerd/runtime.ts";
import { startHeldUpstream } from "./held-upstream.ts";

const SENDERS = 16;
const USERS = 100;

const rowsSchema = z.object({ read: z.number(), written: z.number() });

/** What one job costs, from its submission to its stored result. */
export interface Cost {
  ms: number;
  rowsRead: number;
  rowsWritten: number;
}

export interface Backlog {
  /** Submits `count` jobs and lets as many finish, which leaves the backlog as long as it was. */
  turnOver(count: number): Promise<Cost>;
}

function jobsPolicy(upstreamUrl: string): PolicyInput {
  const route = { upstream: "held", jobs: "always", facts: { user: "query:user" } } as const;
  return {
    auth: { default_plan: "roomy", jwt: { secret: "${JWT_SECRET}", audience: "sluicegate" } },
    plans: { roomy: { limits: { backlog: { jobs: 1_000_000 } } } },
    upstreams: { held: { url: upstreamUrl, timeout: "1h" } },
    routes: [
      { ...route, name: "ordered", path: "/ordered", job_order: "user" },
      { ...route, name: "unordered", path: "/unordered" },
    ],
  };
}

/** A gateway of its own, in which one tenant has `size` unfinished jobs. Every other job keeps its user's order. */
export async function startBacklog(size: number): Promise<Backlog> {
  const upstream = await startHeldUpstream();
  const { policy, vars } = throwawayPolicy(jobsPolicy(upstream.url));
  const { url } = await startRuntime({ entry: "tools/workers/bench-jobs/index.ts" }, vars);
  const authorization = `Bearer ${await signToken(policy, { tenant: "busy" })}`;
  let submitted = 0;

  async function submitOne(serial: number): Promise<void> {
    const route = serial % 2 === 0 ? "ordered" : "unordered";
    const response = await fetch(`${url}/${route}?user=${Math.floor(serial / 2) % USERS}`, {
      method: "POST",
      headers: { authorization, "idempotency-key": `job-${serial}` },
      body: JSON.stringify({ serial }),
    });
    const answer = await response.text();
    if (response.status !== 202) throw new Error(`A job got ${response.status}: ${answer}`);
  }

  async function submit(count: number): Promise<void> {
    const end = submitted + count;
    const sender = async (): Promise<void> => {
      while (submitted < end) await submitOne(submitted++);
    };
    await Promise.all(Array.from({ length: SENDERS }, sender));
  }

  async function takeRows(): Promise<z.infer<typeof rowsSchema>> {
    return rowsSchema.parse(await (await fetch(`${url}/rows`)).json());
  }

  await submit(size);
  return {
    async turnOver(count) {
      await takeRows();
      const startMs = performance.now();
      await submit(count);
      await upstream.release(count);
      const ms = performance.now() - startMs;
      const { read, written } = await takeRows();
      if (written < count) throw new Error(`Only ${written} rows were counted for ${count} jobs.`);
      return { ms: ms / count, rowsRead: read / count, rowsWritten: written / count };
    },
  };
}
