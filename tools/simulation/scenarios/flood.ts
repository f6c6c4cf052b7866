import type { Scenario } from "../scenario.ts";
import { overTime, percentile } from "../statistics.ts";
import { isUseful, SECOND_MS, simulate, type Flow, type Request } from "../world.ts";

const SENDING_MS = 120_000;
/** Long enough for a plain queue to serve all that was sent. */
const DURATION_MS = 1_200_000;
const FLOOD: Flow = { tenant: "flood", perSecond: 10_000 / 60, untilMs: SENDING_MS };
const QUIET: Flow[] = Array.from({ length: 20 }, (_, index) => ({
  tenant: `quiet-${index}`,
  perSecond: 0.25,
  untilMs: SENDING_MS,
}));

function p99Seconds(requests: readonly Request[]): number {
  const latenciesMs = requests.map(({ latencyMs = Infinity }) => latencyMs);
  return percentile(latenciesMs, 99) / SECOND_MS;
}

export const flood: Scenario = {
  name: "flood",
  title: "One tenant sends 10,000 a minute beside 20 quiet ones",
  axes: { x: "seconds", y: "quiet tenants' p99, s" },
  run(openGate, seed) {
    const quietAmong = (flows: Flow[]): Request[] => {
      const { requests } = simulate({ durationMs: DURATION_MS, flows }, openGate, seed);
      return requests.filter(({ flow }) => flow !== FLOOD);
    };
    const alone = p99Seconds(quietAmong(QUIET));
    const quiet = quietAmong([...QUIET, FLOOD]);
    const lost = quiet.filter((request) => !isUseful(request)).length;
    return {
      figures: [
        { name: "Quiet requests", value: quiet.length, decimals: 0 },
        { name: "Quiet requests lost", value: lost, decimals: 0, max: 0 },
        { name: "Quiet p99 alone, s", value: alone, decimals: 2 },
        { name: "Quiet p99 beside the flood, s", value: p99Seconds(quiet), decimals: 2 },
        { name: "Ratio of the two", value: p99Seconds(quiet) / alone, decimals: 2, max: 2 },
      ],
      curve: overTime(quiet, { durationMs: SENDING_MS, stepMs: 5000 }, p99Seconds),
    };
  },
};
