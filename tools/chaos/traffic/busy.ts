import { setTimeout as sleep } from "node:timers/promises";
import { Dice } from "../dice.ts";
import { LIVE_ROUTES } from "../policy.ts";
import type { ApiKey, Call, Edit, Reading, Tenant } from "../record.ts";
import type { Client } from "./client.ts";
import { JobOwner } from "./job-owner.ts";
import { makeKey, revoke } from "./keys.ts";
import { readAtRest } from "./reading.ts";
import { anyWish, STALLS } from "./wishes.ts";

const CALLS_PER_CALLER = 6;
/** Of rounds. More callers then ask for what is scarce, as fast as they are refused. */
const FLOODED_SHARE = 0.5;
const CALLS_PER_FLOOD = 240;
const FLOODERS = 12;
/** Of calls: those with the round's key, which is revoked on the way, and those with an earlier round's. */
const KEY_SHARES = { current: 0.2, earlier: 0.05 };
const KEY_LIFE_MS_MAX = 1500;

/**
 * A tenant that works in rounds: several callers at once, and then none. Between two rounds its
 * slots must all be free and its charges must add up, before a restart could hide that they do not.
 */
export class BusyTenant {
  readonly tenant: Tenant;
  readonly jobs: JobOwner;
  readonly #client: Client;
  #reading: Reading | undefined;
  #allowance = 0;
  #turn: number;
  readonly #keys: ApiKey[] = [];

  /** Tenants begin at different turns, so that even a short run has every kind of stall. */
  constructor(client: Client, firstTurn: number) {
    this.#turn = firstTurn;
    this.#client = client;
    this.tenant = client.tenant;
    this.jobs = new JobOwner(client);
  }

  /** Before any fault, so that each own limit counts from the first call. */
  async prepare(): Promise<void> {
    await this.#editLimits();
    this.#reading = await this.readAtRest();
  }

  /** Returns whether the slots came back. */
  async playRound(): Promise<boolean> {
    const { dice } = this.#client;
    // The wait for its turn is judged apart, or a fault during it would excuse a precharge in the round.
    await this.#account([]);
    const callers = Array.from({ length: dice.between(2, 6) }, () => new Dice(dice.seed()));
    const key = await makeKey(this.#client);
    const work = Promise.all([
      Promise.all(callers.map((own) => this.#keepCalling(own, key))),
      this.#flood(dice.chance(FLOODED_SHARE) ? CALLS_PER_FLOOD : 0),
      sleep(dice.between(0, 300)).then(() => this.#editLimits()),
      sleep(dice.between(0, KEY_LIFE_MS_MAX)).then(() => key && revoke(this.#client, key)),
      this.jobs.peek(),
    ]);
    const [[mixed, flood], stalled] = await Promise.all([work, this.#stall(work)]);
    if (key) this.#keys.push(key);
    const after = await this.#account([...mixed.flat(), ...flood, ...stalled]);
    await this.jobs.poll();
    return after.slotsHeld === 0;
  }

  readAtRest(includesJobs = false): Promise<Reading> {
    return readAtRest(this.#client, includesJobs);
  }

  /** Records the calls since the last reading, with a new one. */
  async #account(calls: readonly Call[]): Promise<Reading> {
    const { record, tenant } = this.#client;
    const before = this.#reading;
    const after = (this.#reading = await this.readAtRest());
    if (before) record.rounds.push({ tenant, calls, before, after });
    return after;
  }

  async #keepCalling(dice: Dice, key: ApiKey | undefined): Promise<Call[]> {
    const calls: Call[] = [];
    for (let made = 0; made < CALLS_PER_CALLER; made++) {
      const [wish, seed] = [{ ...anyWish(dice), apiKey: this.#pickKey(dice, key) }, dice.seed()];
      if (wish.route === "job") calls.push(...(await this.jobs.submit(wish, seed)));
      else calls.push(await this.#client.call(wish, seed));
      await sleep(dice.between(0, 60));
    }
    return calls;
  }

  #pickKey(dice: Dice, current: ApiKey | undefined): ApiKey | undefined {
    if (dice.chance(KEY_SHARES.earlier)) return dice.pick(this.#keys);
    return dice.chance(KEY_SHARES.current) ? current : undefined;
  }

  /** In half of the rounds. A client stays paused until the other `work` is done and the slots are free. */
  async #stall(work: Promise<unknown>): Promise<Call[]> {
    const wish = STALLS[this.#turn++ % (2 * STALLS.length)];
    const untilRest = (): Promise<number> =>
      work.then(async () => (await this.readAtRest()).slotsHeld);
    return wish ? [await this.#client.call({ ...wish, untilRest })] : [];
  }

  async #flood(length: number): Promise<Call[]> {
    const calls: Call[] = [];
    const keepCalling = async (): Promise<void> => {
      for (let made = 0; made < length / FLOODERS; made++)
        calls.push(await this.#client.call({ route: "scarce" }, made));
    };
    await Promise.all(Array.from({ length: FLOODERS }, keepCalling));
    return calls;
  }

  /** A balance that is raised a little at a time, and a number of slots that goes up and down. */
  async #editLimits(): Promise<void> {
    const { dice } = this.#client;
    const allowance = (this.#allowance += dice.between(1, 3));
    const slots = dice.between(2, 8);
    await Promise.all([
      this.#put("allowance", allowance, {
        requests: `${allowance}/total`,
        when: { route: "pooled" },
      }),
      this.#put("own-slots", slots, { concurrent: slots, when: { route: LIVE_ROUTES } }),
    ]);
  }

  async #put(limit: Edit["limit"], amount: number, definition: object): Promise<void> {
    const { record, tenant } = this.#client;
    const startMs = Date.now();
    const { status } = await this.#client.ask("PUT", `/limits/${limit}`, definition);
    const endMs = status === 200 ? Date.now() : Infinity;
    record.edits.push({ tenant, limit, amount, startMs, endMs });
  }
}
