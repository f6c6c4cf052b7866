import { setTimeout as sleep } from "node:timers/promises";
import { formatSecondsSince } from "../../scripts/lib/format.ts";
import type { Chapter } from "../chapter.ts";

const NOISY = { connections: 10, requestsEach: 30, pauseMs: 0 };
const QUIET = { connections: 1, requestsEach: 10, pauseMs: 100 };

async function send(url: string, token: string, traffic: typeof NOISY): Promise<Response[]> {
  const responses: Response[] = [];
  async function connection(): Promise<void> {
    for (let sent = 0; sent < traffic.requestsEach; sent++) {
      const response = await fetch(url, { headers: { authorization: `Bearer ${token}` } });
      await response.arrayBuffer();
      responses.push(response);
      await sleep(traffic.pauseMs);
    }
  }
  await Promise.all(Array.from({ length: traffic.connections }, connection));
  return responses;
}

function tally(responses: Response[]): string {
  const count = (status: number): number => responses.filter((r) => r.status === status).length;
  return `${responses.length} sent, ${count(200)} admitted, ${count(429)} refused`;
}

export const noisyNeighbour: Chapter = {
  title: "A noisy tenant beside a quiet one",
  async play(stage) {
    const url = `${stage.gatewayUrl}/echo`;
    const tokens = { noisy: await stage.token("noisy"), quiet: await stage.token("quiet") };
    const startMs = performance.now();
    const [noisy, quiet] = await Promise.all([
      send(url, tokens.noisy, NOISY),
      send(url, tokens.quiet, QUIET),
    ]);

    stage.say(
      `Both are on the same plan, and call side by side for ${formatSecondsSince(startMs)}.`,
    );
    stage.say(`noisy: ${tally(noisy)}`);
    stage.say(`quiet: ${tally(quiet)}`);
    const refusal = noisy.find((response) => response.status === 429);
    for (const name of ["Retry-After", "RateLimit-Policy", "RateLimit"]) {
      if (refusal) stage.say(`  the first refusal's ${name}: ${refusal.headers.get(name)}`);
    }
  },
};
