// `npm start`: the gateway on wrangler's local server, in front of the demo upstream.
import { watchFile } from "node:fs";
import * as z from "zod";
import { SECRETS_FILE } from "../../cli/project/dev-secrets.ts";
import {
  describeErrors,
  loadLocalPolicy,
  POLICY_FILE,
  requirePolicy,
} from "../../cli/project/local-policy.ts";
import { exitWhenInterrupted, fail, readOptions } from "./lib/command.ts";
import { consoleInvitation } from "./lib/console-invitation.ts";
import { curlExamples } from "./lib/curl-examples.ts";
import { serveDemoUpstreamFor } from "./lib/demo-upstream.ts";
import { startDevServer } from "./lib/dev-server.ts";
import { isPortFree } from "./lib/loopback.ts";
import { ensureDevSecrets } from "./lib/secrets.ts";
import { signToken } from "./lib/tokens.ts";

const PORT_DEFAULT = 8787;
const FILE_POLL_MS = 250;

async function choosePort(wanted: number | undefined): Promise<number> {
  if (await isPortFree(wanted ?? PORT_DEFAULT)) return wanted ?? PORT_DEFAULT;
  if (wanted !== undefined) fail(`Port ${wanted} is taken. Name another, or 0 for any free one.`);
  console.log(`Port ${PORT_DEFAULT} is taken, so the gateway uses another.`);
  return 0;
}

/** Wrangler does the reloading. This reports mistakes at once, where the Worker waits for a request. */
function checkSavedPolicy(): void {
  const parsed = loadLocalPolicy();
  if (!("errors" in parsed)) return console.log(`${POLICY_FILE} is saved, and has no errors.`);
  console.error(`${describeErrors(parsed.errors)}\nThe gateway answers 500 until they are fixed.`);
}

const options = readOptions(
  { port: z.coerce.number().int().min(0).max(65_535).optional() },
  `npm start -- [--port ${PORT_DEFAULT}]`,
);
exitWhenInterrupted();

const secrets = ensureDevSecrets();
const policy = requirePolicy(loadLocalPolicy());
const upstreamUrl = await serveDemoUpstreamFor(policy);
const url = await startDevServer(await choosePort(options.port));
// Some editors save by removing the file for a moment.
watchFile(POLICY_FILE, { interval: FILE_POLL_MS }, (now) => now.isFile() && checkSavedPolicy());
watchFile(SECRETS_FILE, { interval: FILE_POLL_MS }, () =>
  console.log(`${SECRETS_FILE} has changed. Restart the gateway, as it reads secrets only once.`),
);

console.log(`\nSluicegate is running at ${url}`);
if (upstreamUrl && policy.auth.jwt?.secret) {
  const acme = await signToken(policy, { tenant: "acme" });
  const noisy = await signToken(policy, { tenant: "noisy" });
  console.log(`Behind it is the demo upstream, at ${upstreamUrl}. Try these in another terminal:`);
  console.log(`\n${curlExamples(url, { acme, noisy })}`);
}
console.log(`\n${await consoleInvitation(url, policy, secrets.ADMIN_TOKEN)}`);
console.log(`\nSaving ${POLICY_FILE} reloads it. Ctrl-C stops everything.\n`);
