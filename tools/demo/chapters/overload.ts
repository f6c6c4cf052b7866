import * as z from "zod";
import { formatCount } from "../../scripts/lib/format.ts";
import type { Chapter, Stage } from "../chapter.ts";
import { SCARCE_SLOTS } from "../policy.ts";
import { SLOW_CALL_MS, slowAnswerSchema } from "../upstream/slow.ts";
import { pacedSteps } from "../upstream/work.ts";

const SECONDS = 3;
const FLOOD_PER_SECOND = 100;
const QUIET_PER_SECOND = 2;
const QUIET_TENANTS = 5;

const problemSchema = z.object({ detail: z.string() });

interface Call {
  response: Response;
  body: unknown;
  tookMs: number;
}

async function call(url: string, token: string): Promise<Call> {
  const startMs = performance.now();
  const response = await fetch(url, { headers: { authorization: `Bearer ${token}` } });
  return { response, body: await response.json(), tookMs: performance.now() - startMs };
}

/** Sends at a steady pace, however slowly the answers come. */
async function send(stage: Stage, tenant: string, perSecond: number): Promise<Call[]> {
  const token = await stage.token(tenant);
  const calls: Promise<Call>[] = [];
  for await (const _ of pacedSteps({ steps: perSecond * SECONDS, seconds: SECONDS })) {
    calls.push(call(`${stage.gatewayUrl}/slow`, token));
  }
  return Promise.all(calls);
}

function summary(calls: Call[]): string {
  const count = (status: number): number =>
    calls.filter(({ response }) => response.status === status).length;
  const slowestMs = Math.max(...calls.map(({ tookMs }) => tookMs));
  return `${calls.length} sent, ${count(200)} served, ${count(503)} shed; the slowest took ${formatCount(slowestMs)} ms`;
}

export const overload: Chapter = {
  title: "More work than the upstream can take",
  async play(stage) {
    stage.say(
      `The upstream has ${SCARCE_SLOTS} slots, and a call takes ${SLOW_CALL_MS} ms. For ${SECONDS} s, one tenant ` +
        `sends ${FLOOD_PER_SECOND} a second, and ${QUIET_TENANTS} others ${QUIET_PER_SECOND} each.`,
    );
    const [flood, ...quiet] = await Promise.all([
      send(stage, "crowd-flood", FLOOD_PER_SECOND),
      ...Array.from({ length: QUIET_TENANTS }, (_, index) =>
        send(stage, `crowd-${index}`, QUIET_PER_SECOND),
      ),
    ]);

    stage.say(`flood: ${summary(flood)}`);
    stage.say(`quiet: ${summary(quiet.flat())}`);
    const shed = flood.find(({ response }) => response.status === 503);
    if (shed) stage.say(`  the first 503: ${problemSchema.parse(shed.body).detail}`);

    const inFlight = [flood, ...quiet]
      .flat()
      .filter(({ response }) => response.ok)
      .map(({ body }) => slowAnswerSchema.parse(body).callsInFlight);
    stage.say(`The upstream counted at most ${Math.max(...inFlight)} calls at once.`);
  },
};
