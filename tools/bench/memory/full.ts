import { once } from "node:events";
import { createServer, request, type IncomingMessage, type ServerResponse } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { KIB, MIB } from "../../../src/lib/util/units.ts";
import { throwawayPolicy } from "../../scripts/lib/local-policy.ts";
import { listenOnLoopback } from "../../scripts/lib/loopback.ts";
import { signToken } from "../../scripts/lib/tokens.ts";
import { startIsolate } from "./isolate.ts";
import { bodyOf, LONE, memoryPolicy, pathOf } from "./scenarios.ts";

const LARGEST = { ...LONE, route: "llm" } as const;
/** More than the reserve has room for. */
const LIGHT_TENANTS = 12;
const SETTLE_MS = 300;

export interface Step {
  readonly name: string;
  readonly heldBytes: number;
}

/** Reads no body, and answers a stream with as many bytes of an unfinished event as it asks for. */
function withhold({ headers }: IncomingMessage, response: ServerResponse): void {
  const eventBytes = Number(headers["event-bytes"] ?? 0);
  if (eventBytes === 0) return;
  response.writeHead(200, { "content-type": "text/event-stream" });
  response.write("data: ".padEnd(eventBytes, "x"));
}

/** Fills a new gateway's memory budget, and then its reserve. Throws unless the end of each is reached. */
export async function fillBudget(): Promise<Step[]> {
  const upstream = createServer(withhold);
  const { policy, vars } = throwawayPolicy(memoryPolicy(await listenOnLoopback(upstream, 0)));
  const isolate = await startIsolate(vars);
  const steps: Step[] = [];
  const measure = async (name: string): Promise<void> =>
    void steps.push({ name, heldBytes: await isolate.liveBytes() });
  const credentials = async (tenant: string): Promise<{ authorization: string }> => ({
    authorization: `Bearer ${await signToken(policy, { tenant })}`,
  });

  /** Whether the gateway had room for the event. */
  async function holdEvent(tenant: string, bytes: number): Promise<boolean> {
    const headers = { ...(await credentials(tenant)), "event-bytes": String(bytes) };
    const response = await fetch(`${isolate.url}/events`, { headers });
    const ended = response.text().catch(() => {});
    return Promise.race([ended.then(() => false), sleep(SETTLE_MS, true)]);
  }

  async function holdEvents(tenants: readonly string[], bytes: number): Promise<void> {
    const fits: boolean[] = [];
    for (const tenant of tenants) fits.push(await holdEvent(tenant, bytes));
    if (!fits.includes(false)) throw new Error("No event was refused, so the budget is not full");
  }

  await measure("Nothing");
  for (const tenant of ["a", "b"]) {
    const outgoing = request(isolate.url + pathOf(LARGEST), {
      method: "POST",
      headers: await credentials(tenant),
    });
    outgoing.on("error", () => {}).end(bodyOf(LARGEST).bytes);
    await once(upstream, "request");
  }
  await measure("Two tenants' bodies of 32 MiB, which the upstream does not read");
  await holdEvents(Array.from("ababababab"), MIB - KIB);
  await measure("Their unfinished events of 1 MiB, until they are refused");
  await holdEvents(
    Array.from({ length: LIGHT_TENANTS }, (_, serial) => `light-${serial}`),
    MIB - 64 * KIB,
  );
  await measure("One such event for each further tenant, until the reserve is spent");

  upstream.closeAllConnections();
  await isolate.stop();
  await once(upstream.close(), "close");
  return steps;
}
