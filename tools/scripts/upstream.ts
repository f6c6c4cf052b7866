// `npm run upstream`: the demo upstream by itself, to go beside plain `npx wrangler dev`.
import { loadLocalPolicy, requirePolicy } from "../../cli/project/local-policy.ts";
import { exitWhenInterrupted, fail } from "./lib/command.ts";
import { serveDemoUpstreamFor } from "./lib/demo-upstream.ts";
import { LOOPBACK } from "./lib/loopback.ts";
import { ensureDevSecrets } from "./lib/secrets.ts";

exitWhenInterrupted();
ensureDevSecrets();
const url = await serveDemoUpstreamFor(requirePolicy(loadLocalPolicy()));
if (!url) fail(`No route of the policy leads to an upstream "demo" at http://${LOOPBACK}:<port>.`);
console.log(`The demo upstream is running at ${url}`);
console.log("Run `npx wrangler dev` in another terminal, and `npm run token` for a token.");
