import { POLICY_FILE } from "../../../cli/project/local-policy.ts";
import type { Policy } from "../../../src/policy/policy.ts";
import { startDemoUpstream } from "../../demo/upstream/server.ts";
import { fail } from "./command.ts";
import { isPortFree, LOOPBACK } from "./loopback.ts";

/** Serves the demo upstream where the policy expects it, if it does, and returns that address. */
export async function serveDemoUpstreamFor(policy: Policy): Promise<string | undefined> {
  const origin = policy.routes.find(({ upstream }) => upstream.name === "demo")?.upstream.origin;
  if (!origin?.startsWith(`http://${LOOPBACK}:`)) return undefined;

  const port = Number(new URL(origin).port);
  if (!(await isPortFree(port))) {
    fail(
      `Port ${port} is taken, perhaps by another \`npm start\`, and the demo upstream needs it.\n` +
        `Stop what listens there, or change upstreams.demo.url in ${POLICY_FILE}.`,
    );
  }
  return startDemoUpstream(port);
}
