import autocannon from "autocannon";
import { UPSTREAM_BODY, type BenchUpstream } from "./upstream.ts";

export interface Scenario {
  name: string;
  /** Its path is the scenario's alone, so that the upstream can count its requests. */
  url: URL;
  token: string;
  expected: "admitted" | "refused";
}

export interface Load {
  connections: number;
  seconds: number;
}

const ANSWERS = {
  admitted: { status: 200, verifyBody: (body: unknown) => body === UPSTREAM_BODY },
  refused: { status: 429, verifyBody: (body: unknown) => String(body).includes('"rate_limited"') },
} as const;

/** Requests a second. Throws unless every answer was the expected one, and the upstream agrees. */
export async function measure(
  scenario: Scenario,
  load: Load,
  upstream: BenchUpstream,
): Promise<number> {
  const { status, verifyBody } = ANSWERS[scenario.expected];
  const seenBefore = upstream.seen(scenario.url.pathname);
  const result = await autocannon({
    url: scenario.url.href,
    headers: { authorization: `Bearer ${scenario.token}` },
    connections: load.connections,
    duration: load.seconds,
    sampleInt: 100,
    verifyBody,
  });
  const forwarded = upstream.seen(scenario.url.pathname) - seenBefore;

  const { statusCodeStats: statuses = {}, errors, mismatches: wrongBodies } = result;
  const answered = statuses[`${status}`]?.count ?? 0;
  const statusesAgree = answered > 0 && Object.keys(statuses).length === 1;
  const upstreamAgrees = scenario.expected === "admitted" ? forwarded >= answered : forwarded === 0;
  if (!statusesAgree || !upstreamAgrees || errors > 0 || wrongBodies > 0) {
    const seen = JSON.stringify({ statuses, errors, wrongBodies, forwarded });
    throw new Error(`"${scenario.name}" should be ${scenario.expected} every time, but: ${seen}`);
  }
  return answered / result.duration;
}
