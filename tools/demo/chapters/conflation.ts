import * as z from "zod";
import { formatCount, formatSecondsSince } from "../../scripts/lib/format.ts";
import type { Chapter } from "../chapter.ts";
import { watchJob } from "../job-source.ts";
import { jobSummarySchema } from "../upstream/job-events.ts";

const CHATTY_JOB = { steps: 10_000, seconds: 2 };
const progressSchema = z.object({ percent: z.number() });

function dataOf(event: { data: string }): unknown {
  return JSON.parse(event.data);
}

export const conflation: Chapter = {
  title: "A chatty job, watched by an EventSource",
  async play(stage) {
    const startMs = performance.now();
    const source = watchJob(stage.gatewayUrl, await stage.token("exporter"), CHATTY_JOB);
    const percents: number[] = [];
    let logs = 0;
    source.addEventListener("job.progress", (event) => {
      percents.push(progressSchema.parse(dataOf(event)).percent);
    });
    source.addEventListener("job.log", () => logs++);
    const completed = await new Promise((resolve, reject) => {
      source.addEventListener("job.completed", (event) => resolve(dataOf(event)));
      source.addEventListener("error", (event) => reject(new Error(event.message)));
    }).finally(() => source.close());

    const { progressSent, logsSent } = jobSummarySchema.parse(completed);
    stage.say(`progress events: ${formatCount(progressSent)} in, ${percents.length} out`);
    stage.say(`  percent: ${percents.map(Math.floor).join(" ")}`);
    stage.say(`log events: ${logsSent} in, ${logs} out`);
    stage.say(`The job's result arrives after ${formatSecondsSince(startMs)}.`);
  },
};
