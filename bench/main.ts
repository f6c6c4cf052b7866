// `npm run bench`: what the gate costs, beside the same proxy without it.
import * as z from "zod";
import { startBundledWorker } from "../scripts/lib/bundled-worker.ts";
import { exitWhenInterrupted, fail, readOptions } from "../scripts/lib/command.ts";
import { throwawayPolicy } from "../scripts/lib/local-policy.ts";
import { signToken } from "../scripts/lib/tokens.ts";
import { measure, type Scenario } from "./load.ts";
import { benchPolicy } from "./policy.ts";
import { describeMachine, type Rates, report } from "./report.ts";
import { startBenchUpstream } from "./upstream.ts";

const BASELINE = "The proxy alone";

function shuffled<Item>(items: Item[]): Item[] {
  return items
    .map((item) => ({ item, rank: Math.random() }))
    .sort((a, b) => a.rank - b.rank)
    .map(({ item }) => item);
}

const count = z.coerce.number().int().min(1);
const { rounds, ...load } = readOptions(
  { rounds: count.default(9), seconds: count.default(2), connections: count.default(32) },
  "npm run bench -- [--rounds 9] [--seconds 2] [--connections 32]",
);
exitWhenInterrupted();

const upstream = await startBenchUpstream();
const { policy, vars } = throwawayPolicy(benchPolicy(upstream.url));
const gatewayUrl = await startBundledWorker("src/index.ts", vars);
const baselineUrl = await startBundledWorker("bench/baseline/index.ts", vars);

const token = await signToken(policy, { tenant: "steady", plan: "roomy" });
const floodToken = await signToken(policy, { tenant: "flood", plan: "spent" });
// Spends the one request that the flood's plan allows.
await fetch(new URL("/spend", gatewayUrl), { headers: { authorization: `Bearer ${floodToken}` } });

const scenarios: Scenario[] = [
  { name: BASELINE, url: new URL("/baseline", baselineUrl), token, expected: "admitted" },
  {
    name: "Admitted by the gate",
    url: new URL("/admitted", gatewayUrl),
    token,
    expected: "admitted",
  },
  {
    name: "Refused by the gate",
    url: new URL("/refused", gatewayUrl),
    token: floodToken,
    expected: "refused",
  },
  // A row that came near this one would be measuring the load generator.
  {
    name: "The upstream, called directly",
    url: new URL("/direct", upstream.url),
    token,
    expected: "admitted",
  },
];

console.log(describeMachine());
console.log(
  `One tenant, ${load.connections} connections, a warm-up and then ${rounds} shuffled rounds of ${load.seconds} s a scenario`,
);

const rates: Rates = new Map(scenarios.map(({ name }) => [name, []]));
try {
  for (const scenario of scenarios) await measure(scenario, load, upstream);
  for (let round = 1; round <= rounds; round++) {
    console.error(`Round ${round} of ${rounds}`);
    for (const scenario of shuffled(scenarios)) {
      rates.get(scenario.name)?.push(await measure(scenario, load, upstream));
    }
  }
} catch (error) {
  fail(String(error));
}

console.log(`\n${report(rates, BASELINE)}\n`);
console.log("Each cell is the median of the rounds, and their range. Every answer was checked.");
process.exit(0);
