import type { Context } from "hono";
import { streamSSE } from "hono/streaming";
import * as z from "zod";
import { pacedSteps, workSchema } from "./work.ts";

const LOG_EVENTS = 5;

/** What `job.completed` carries, so that a client can compare what it got with what was sent. */
export const jobSummarySchema = z.object({ progressSent: z.number(), logsSent: z.number() });

/** `GET /events/{jobId}?steps=10000&seconds=2`: a job that reports every step. */
export function jobEvents(c: Context): Response {
  const work = workSchema.safeParse(c.req.query());
  if (!work.success) return c.text(z.prettifyError(work.error), 400);
  const { steps } = work.data;
  const jobId = c.req.param("jobId");

  return streamSSE(c, async (stream) => {
    const send = (event: string, data: object): Promise<void> =>
      stream.writeSSE({ event, data: JSON.stringify({ jobId, ...data }) });
    const summary: z.infer<typeof jobSummarySchema> = { progressSent: 0, logsSent: 0 };

    for await (const step of pacedSteps(work.data, c.req.raw.signal)) {
      await send("job.progress", { percent: (step * 100) / steps });
      summary.progressSent++;
      if (step % Math.ceil(steps / LOG_EVENTS) === 0) {
        await send("job.log", { message: `Saved ${step} rows` });
        summary.logsSent++;
      }
    }
    await send("job.completed", summary);
  });
}
