import { setTimeout as sleep } from "node:timers/promises";

const PAUSE_MS_FIRST = 20;
const PAUSE_MS_MAX = 500;

/** Looks until what it sees is as wanted, or `patienceMs` has passed. Returns the last sight either way. */
export async function lookUntil<Sight>(
  look: () => Promise<Sight> | Sight,
  isWanted: (sight: Sight) => boolean,
  patienceMs: number,
): Promise<Sight> {
  const deadlineMs = Date.now() + patienceMs;
  for (let pauseMs = PAUSE_MS_FIRST; ; pauseMs = Math.min(2 * pauseMs, PAUSE_MS_MAX)) {
    const isLast = Date.now() >= deadlineMs;
    const sight = await look();
    if (isLast || isWanted(sight)) return sight;
    await sleep(pauseMs);
  }
}

/** For slots to come back. The gateway's own backstop is an hour away, and so hides no leak. */
export const SLOT_PATIENCE_MS = 30_000;
/** For the holds that a kill has left to expire. */
export const HOLD_PATIENCE_MS = 60_000;
/** For the last jobs to end. One whose Runner a crash kept from beginning waits 90 s, and may then be cut off. */
export const JOB_PATIENCE_MS = 150_000;
/** For a call to end. It is far above any queue's wait and any time-out of the policy. */
export const OVERDUE_MS = 60_000;
