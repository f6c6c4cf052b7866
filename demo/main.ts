// `npm run demo`. It uses free ports, a new secret and empty storage, so it disturbs nothing else.
import { styleText } from "node:util";
import { startBundledWorker } from "../scripts/lib/bundled-worker.ts";
import { exitWhenInterrupted, fail } from "../scripts/lib/command.ts";
import { formatSecondsSince } from "../scripts/lib/format.ts";
import { throwawayPolicy } from "../scripts/lib/local-policy.ts";
import { signToken } from "../scripts/lib/tokens.ts";
import type { Chapter, Stage } from "./chapter.ts";
import { budget } from "./chapters/budget.ts";
import { conflation } from "./chapters/conflation.ts";
import { mcpClient } from "./chapters/mcp-client.ts";
import { noisyNeighbour } from "./chapters/noisy-neighbour.ts";
import { overload } from "./chapters/overload.ts";
import { streamLimit } from "./chapters/stream-limit.ts";
import { demoPolicy } from "./policy.ts";
import { startDemoUpstream } from "./upstream/server.ts";

const CHAPTERS: Chapter[] = [noisyNeighbour, streamLimit, conflation, mcpClient, budget, overload];
const CHAPTER_MS_MAX = 60_000;

exitWhenInterrupted();
const upstreamUrl = await startDemoUpstream(0);
const { policy, vars } = throwawayPolicy(demoPolicy(upstreamUrl));
const gatewayUrl = await startBundledWorker("src/index.ts", vars);
const stage: Stage = {
  gatewayUrl,
  token: (tenant) => signToken(policy, { tenant }),
  say: (line) => console.log(`   ${line}`),
};

console.log(`Sluicegate at ${gatewayUrl}, in front of the demo upstream at ${upstreamUrl}`);
for (const [index, chapter] of CHAPTERS.entries()) {
  console.log(styleText("bold", `\n${index + 1}. ${chapter.title}`));
  const watchdog = setTimeout(() => fail("This chapter did not finish."), CHAPTER_MS_MAX);
  await chapter.play(stage);
  clearTimeout(watchdog);
}
console.log(`\nThat took ${formatSecondsSince(0)}. To try it yourself: npm start`);
process.exit(0);
