import { setTimeout as sleep } from "node:timers/promises";
import { bundleWorker } from "./bundle.ts";
import { sumOf } from "./checks/findings.ts";
import { leaseGaps } from "./checks/leases.ts";
import { Dice } from "./dice.ts";
import { Faults } from "./faults.ts";
import { Gateway } from "./gateway.ts";
import { JOB_PATIENCE_MS, lookUntil, SLOT_PATIENCE_MS } from "./patience.ts";
import { ALGORITHMS, ISOLATES, policyFor, SCALES, type Algorithm } from "./policy.ts";
import { RunRecord, type Tenant } from "./record.ts";
import type { Sabotage } from "./sabotage.ts";
import { BusyTenant } from "./traffic/busy.ts";
import { Client, type Stage } from "./traffic/client.ts";
import { HotTenant, type Twist } from "./traffic/hot.ts";
import { revokeInUse } from "./traffic/keys.ts";
import { inUseAt, Operator, waitingAt } from "./traffic/operator.ts";
import { PayingTenant } from "./traffic/paying.ts";
import { callAlone, callInVain, callQuietly } from "./traffic/polite.ts";
import { startUpstream } from "./upstream/server.ts";

/** A third that only fails would rightly open the breaker for all. */
const TENANTS = { busy: 16, lone: 4, quiet: 2, keyed: 1, failing: 2, paying: 3, hot: 3 };
/** Busy tenants take turns, so that each reaches its limits even on a slow machine. */
const ROUNDS_AT_ONCE = 6;
/** The hot tenants take turns, with these twists. Four, so that each meets every one in time. */
const TWISTS: readonly Twist[] = ["abort", "revocation", "abort", "none"];
/** The waves after all other traffic: at least, and at most if leases have not been put to the test. */
const LAST_WAVES = { min: TENANTS.hot, max: 10 };
/** After this long, all traffic stops, and whatever the tenants share must come to rest. */
const ACT_MS = 45_000;
const QUEUE_SAMPLE_MS = 500;
const FAULT_POLL_MS = 20;
/** The gateway's last reports go out within 10 s of its last request. */
const TIMER_PATIENCE_MS = 30_000;
const TIMER_WATCH_MS = 3000;

export interface RunOptions {
  readonly seed: number;
  /** The least of each. Their ratio is the pace of the faults. */
  readonly requests: number;
  readonly faults: number;
  /** The traffic stops after this long, whatever the counts. */
  readonly trafficMsMax: number;
  /** Goes on for all of that time, in one process, and watches its heap and timers. */
  readonly isSoak: boolean;
  readonly sabotages?: readonly Sabotage[];
  readonly onOutput: (line: string) => void;
  readonly onRest: (record: RunRecord) => void;
}

class Run {
  readonly #stage: Stage;
  readonly #options: RunOptions;
  readonly #busy: BusyTenant[];
  readonly #paying: PayingTenant[];
  readonly #hot: HotTenant[];
  readonly #waiting: BusyTenant[];
  /** Those at whom a fault may be aimed just now. */
  readonly #calling: Set<Tenant>;
  readonly #polite: (() => Promise<void>)[];
  readonly #operator: Operator;
  readonly #faults: Faults;
  readonly #startMs = Date.now();
  /** Leaked slots stay taken, and every further round would only wait for them. */
  #hasLeaked = false;
  #waves = 0;

  constructor(stage: Stage, upstreamUrl: string, options: RunOptions) {
    const dice = new Dice(options.seed);
    const clientsOf = (role: Tenant["role"]): Client[] =>
      Array.from({ length: TENANTS[role] }, (_, at) => {
        const algorithm = ALGORITHMS[at % ALGORITHMS.length] as Algorithm;
        return new Client(stage, { name: `${role}-${at}`, role, algorithm }, new Dice(dice.seed()));
      });
    const [busy, lone, quiet] = [clientsOf("busy"), clientsOf("lone"), clientsOf("quiet")];
    const keyed = clientsOf("keyed");
    this.#stage = stage;
    this.#operator = new Operator(stage.gateway);
    this.#options = options;
    this.#busy = busy.map((client, at) => new BusyTenant(client, at));
    this.#waiting = [...this.#busy];
    this.#paying = clientsOf("paying").map((client) => new PayingTenant(client, this.#operator));
    this.#hot = clientsOf("hot").map((client) => new HotTenant(client, stage.gateway));
    const victims = [...lone.slice(0, 1), ...keyed, ...this.#paying];
    this.#calling = new Set(victims.map(({ tenant }) => tenant));
    this.#polite = [
      ...lone.map((client) => () => callAlone(client)),
      ...quiet.map((client) => () => callQuietly(client)),
      ...clientsOf("failing").map((client) => () => callInVain(client)),
      ...keyed.map((client) => () => revokeInUse(client, this.#operator)),
    ];
    this.#faults = new Faults(stage, dice, {
      upstreamUrl,
      victims: this.#calling,
      hasRestarts: !options.isSoak,
    });
  }

  async play(): Promise<void> {
    const { gateway, record } = this.#stage;
    const { isSoak } = this.#options;
    await Promise.all(this.#busy.map((tenant) => tenant.prepare()));
    while (!this.#isOver()) {
      await this.#playAct();
      await this.#restUpstreams(["pool", "narrow", "held", "brittle"]);
      if (isSoak) record.liveBytes.push(await gateway.liveBytes());
      this.#options.onRest(record);
    }
    await Promise.all([this.#closeAccounts(), this.#playLastWaves()]);
    await this.#restUpstreams(["works"]);
    if (isSoak) record.hasTimersLeft = await this.#hasTimersLeft();
  }

  #isOver(): boolean {
    const options = this.#options;
    if (this.#hasLeaked || Date.now() - this.#startMs >= options.trafficMsMax) return true;
    if (options.isSoak || this.#mixedCalls < options.requests) return false;
    return this.#faults.injected >= options.faults;
  }

  /** The hot tenants' calls do not count towards a run's size, or they would crowd out the rest. */
  get #mixedCalls(): number {
    return this.#stage.record.calls.length - sumOf(this.#hot, ({ callsMade }) => callsMade);
  }

  async #playAct(): Promise<void> {
    const { queueLengths } = this.#stage.record;
    const endMs = Date.now() + ACT_MS;
    const callsPerFault = this.#options.requests / (this.#options.faults + 1);
    const steps = [
      ...this.#polite,
      ...this.#paying.map((tenant) => () => tenant.playRound()),
      ...Array.from({ length: ROUNDS_AT_ONCE }, () => () => this.#playRound()),
      () => this.#playWave(TWISTS[this.#waves % TWISTS.length] as Twist),
      async () => {
        const isDue =
          this.#options.faults > 0 &&
          this.#mixedCalls >= (this.#faults.injected + 1) * callsPerFault;
        await (isDue ? this.#faults.injectNext() : sleep(FAULT_POLL_MS));
      },
      async () => {
        const pool = await this.#operator.readUpstream("pool");
        if (pool) queueLengths.push(waitingAt(pool));
        await sleep(QUEUE_SAMPLE_MS);
      },
    ];
    await Promise.all(
      steps.map(async (step) => {
        while (Date.now() < endMs && !this.#isOver()) await step();
      }),
    );
  }

  async #playRound(): Promise<void> {
    const busy = this.#waiting.shift() as BusyTenant;
    this.#calling.add(busy.tenant);
    if (!(await busy.playRound())) this.#hasLeaked = true;
    this.#calling.delete(busy.tenant);
    this.#waiting.push(busy);
  }

  async #playWave(twist: Twist): Promise<void> {
    const hot = this.#hot[this.#waves % this.#hot.length] as HotTenant;
    this.#calling.add(hot.tenant);
    if (!(await hot.playWave(twist))) this.#hasLeaked = true;
    this.#calling.delete(hot.tenant);
    this.#waves++;
  }

  /** Only with the machine to itself is a hot tenant sure to reach its rate. The run mostly waits by now. */
  async #playLastWaves(): Promise<void> {
    for (let played = 0; played < LAST_WAVES.max && !this.#hasLeaked; played++) {
      const isExtra = played >= LAST_WAVES.min;
      if (isExtra && leaseGaps(this.#stage.record).length === 0) return;
      await this.#playWave(isExtra ? "abort" : "none");
    }
  }

  async #closeAccounts(): Promise<void> {
    await Promise.all(this.#busy.map((tenant) => this.#finishJobs(tenant)));
    await Promise.all(this.#paying.map((tenant) => tenant.closeBooks()));
  }

  /** By the gateway's account, and by the connections that the upstream itself still has. */
  async #restUpstreams(names: readonly string[]): Promise<void> {
    const { calls, rests } = this.#stage.record;
    const rest = async (name: string, count: () => Promise<number> | number): Promise<void> =>
      void rests.push({ name, inUse: await lookUntil(count, (it) => it === 0, SLOT_PATIENCE_MS) });
    for (const name of names) {
      await rest(`the upstream ${name}`, async () => {
        const upstream = await this.#operator.readUpstream(name);
        return upstream ? inUseAt(upstream) : NaN;
      });
    }
    const visits = calls
      .filter(({ route }) => route !== "job" || names.includes("works"))
      .flatMap((call) => call.visits);
    await rest("calls at the upstream", () => visits.filter(({ isClosed }) => !isClosed).length);
  }

  async #finishJobs(tenant: BusyTenant): Promise<void> {
    const { jobs } = tenant;
    const unfinished = await lookUntil(
      () => jobs.poll(),
      (it) => it === 0,
      JOB_PATIENCE_MS,
    );
    await lookUntil(() => jobs.list(), Boolean, SLOT_PATIENCE_MS);
    if (unfinished > 0 || this.#hasLeaked) return;
    const { slotsHeld } = await tenant.readAtRest(true);
    this.#stage.record.rests.push({ name: "a tenant's slots and jobs", inUse: slotsHeld });
  }

  #hasTimersLeft(): Promise<boolean> {
    const { gateway } = this.#stage;
    const count = async (): Promise<number> => {
      const counts = ISOLATES.map((it) => gateway.order<number>({ kind: "count timers" }, it));
      return sumOf(await Promise.all(counts), Number);
    };
    const isAnyPending = async (): Promise<boolean> => {
      const before = await count();
      await sleep(TIMER_WATCH_MS);
      return (await count()) > before;
    };
    return lookUntil(isAnyPending, (isPending) => !isPending, TIMER_PATIENCE_MS);
  }
}

/** Drives traffic and faults through a gateway of its own, and returns what was seen. */
export async function runChaos(options: RunOptions): Promise<RunRecord> {
  const { sabotages = [], isSoak, onOutput } = options;
  const script = await bundleWorker(sabotages);
  const record = new RunRecord();
  const upstream = await startUpstream(record);
  const policy = policyFor(upstream.url, SCALES[0]);
  const gateway = new Gateway(policy, { script, onOutput, isInspected: isSoak });
  record.scales.push({ amount: SCALES[0], startMs: 0, endMs: 0 });
  try {
    await new Run({ gateway, record }, upstream.url, options).play();
    return record;
  } finally {
    await gateway.kill();
    upstream.stop();
  }
}
