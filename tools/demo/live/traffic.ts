import { setTimeout as sleep } from "node:timers/promises";
import type { Policy } from "../../../src/policy/policy.ts";
import { signToken } from "../../scripts/lib/tokens.ts";
import { HABITS, type Habit } from "./habits.ts";

const TIDE_MS = 7 * 60_000;
const OPEN_CALLS_MAX = 16;

/** From 0.3 to 1 and back, so that limits run low and recover. */
function tide(): number {
  return 0.65 + 0.35 * Math.sin((2 * Math.PI * performance.now()) / TIDE_MS);
}

async function send(gatewayUrl: string, token: string, { call }: Habit): Promise<void> {
  const { path, headers, body } = call;
  const response = await fetch(gatewayUrl + path, {
    method: body ? "POST" : "GET",
    headers: { authorization: `Bearer ${token}`, "content-type": "application/json", ...headers },
    body: JSON.stringify(body),
  });
  await response.arrayBuffer();
}

async function repeat(gatewayUrl: string, policy: Policy, habit: Habit): Promise<never> {
  const token = await signToken(policy, habit);
  let open = 0;
  for (;;) {
    // Calls pile up behind an upstream that was paused in the console.
    if (open < OPEN_CALLS_MAX) {
      open++;
      send(gatewayUrl, token, habit)
        .catch((error: Error) => console.error(`${habit.call.path} failed: ${error.message}`))
        .finally(() => open--);
    }
    await sleep(((0.5 + Math.random()) * 60_000) / (habit.perMinute * tide()));
  }
}

/** Sends about 15 requests a second at the peak, until the process ends. */
export async function keepTrafficFlowing(gatewayUrl: string, policy: Policy): Promise<void> {
  await Promise.all(HABITS.map((habit) => repeat(gatewayUrl, policy, habit)));
}
