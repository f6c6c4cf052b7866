// `npm run demo`. It uses free ports, new secrets and empty storage, so it disturbs nothing else.
import { exitWhenInterrupted, flag, readOptions } from "../scripts/lib/command.ts";
import { consoleInvitation } from "../scripts/lib/console-invitation.ts";
import { throwawayPolicy } from "../scripts/lib/local-policy.ts";
import { signToken } from "../scripts/lib/tokens.ts";
import { GATEWAY } from "../workerd/bundle.ts";
import { startRuntime } from "../workerd/runtime.ts";
import { livePolicy } from "./live/policy.ts";
import { keepTrafficFlowing } from "./live/traffic.ts";
import { demoPolicy } from "./policy.ts";
import { tellStory } from "./story.ts";
import { startDemoUpstream } from "./upstream/server.ts";

const { live } = readOptions({ live: flag }, "npm run demo -- [--live]");
exitWhenInterrupted();
const upstreamUrl = await startDemoUpstream(0);
const { policy, vars } = throwawayPolicy((live ? livePolicy : demoPolicy)(upstreamUrl));
const { url: gatewayUrl } = await startRuntime(GATEWAY, vars);
console.log(`Sluicegate at ${gatewayUrl}, in front of the demo upstream at ${upstreamUrl}`);

if (live) {
  console.log(`\n${await consoleInvitation(gatewayUrl, policy, vars.ADMIN_TOKEN)}`);
  console.log("\nFour tenants keep calling. Ctrl-C stops everything.");
  await keepTrafficFlowing(gatewayUrl, policy);
} else {
  await tellStory({
    gatewayUrl,
    token: (tenant) => signToken(policy, { tenant }),
    say: (line) => console.log(`   ${line}`),
  });
}
process.exit(0);
