import { groupBy } from "../../chaos/checks/findings.ts";
import type { Rate } from "../../chaos/policy.ts";
import { seededRandom } from "../random.ts";
import { percentile } from "../statistics.ts";
import { Fleet, type Faults, type Request } from "./fleet.ts";
import { HOP_MS } from "./network.ts";
import {
  LEAKY_WAIT_MS,
  peakInFlight,
  rateAllowance,
  rateOvershoot,
  slotAllowance,
} from "./oracle.ts";
import { Runtime } from "./runtime.ts";
import type { Deploy } from "./shipped.ts";

/** Most requests are short. A few outlast a lease, and need a permit for their slot. */
const DURATIONS = { shortMs: [10, 70], longMs: [400, 1600], longShare: 0.01 } as const;
/** A wave is a trickle that takes leases, a lull in which the limit refills, and a burst. */
const WAVE = {
  trickle: { share: 0.3, ms: [600, 1200] },
  lullMs: [0, 400],
  burst: { share: 3, ms: [300, 1500] },
} as const;
const LONE_CALLS_MAX = 40;

/** One tenant's traffic against one limit. */
export interface Trial {
  readonly limit: Rate | { readonly slots: number };
  readonly isolates: number;
  /** The requests a second, which arrive at random. Waves go from well below this to well above. */
  readonly perSecond: number;
  readonly isInWaves: boolean;
  readonly durationMs: number;
  readonly faults: Faults;
  /** False has the object decide every request, for comparison. */
  readonly isLeasing?: boolean;
}

export interface Verdict {
  /** The most requests by which the limit was passed. */
  readonly overshoot: number;
  /** What was admitted, of what a perfect limiter admits. */
  readonly usedShare: number;
  /** Of the admitted requests, those for which no object was asked. */
  readonly leasedShare: number;
  readonly callsPerSecond: number;
  /** Unlike the mean, this leaves out the first moments and those after a restart, when no lease is out. */
  readonly callsInMedianSecond: number;
  readonly callsPerRequest: number;
  /** How often a lone caller waited as told, and how often it was then refused again. */
  readonly waits: number;
  readonly shortWaits: number;
}

function written(limit: Trial["limit"]): object {
  if ("slots" in limit) return { concurrent: limit.slots };
  const { algorithm, amount, periodMs } = limit;
  const wait = algorithm === "leaky-bucket" ? `${LEAKY_WAIT_MS}ms` : undefined;
  return { requests: `${amount}/${periodMs}ms`, algorithm, wait };
}

class Run {
  readonly #trial: Trial;
  readonly #runtime: Runtime;
  readonly #fleet: Fleet;
  #restartedAtMs = Infinity;
  readonly #faultsAtMs: number[] = [];
  #trafficMs = 0;
  #waits = 0;
  #shortWaits = 0;

  constructor(deploy: Deploy, trial: Trial, seed: number) {
    this.#trial = trial;
    this.#runtime = new Runtime(seededRandom(seed));
    const deployment = deploy(
      this.#runtime.host,
      { limit: written(trial.limit) },
      trial.isLeasing ?? true,
    );
    this.#fleet = new Fleet(this.#runtime, deployment, trial.isolates, trial.faults);
  }

  async play(): Promise<Verdict> {
    const { clock } = this.#runtime;
    const startMs = clock.nowMs;
    this.#planFaults();
    await this.#runtime.play(this.#sendTraffic(startMs + this.#trial.durationMs));
    return this.#judge();
  }

  #planFaults(): void {
    const { clock } = this.#runtime;
    const { durationMs, isolates, faults } = this.#trial;
    const sometime = (fault: () => void): void =>
      void clock.at(clock.nowMs + this.#runtime.between(0.2, 0.8) * durationMs, () => {
        this.#faultsAtMs.push(clock.nowMs);
        fault();
      });
    if (faults.hasRestart)
      sometime(() => {
        this.#restartedAtMs = clock.nowMs;
        this.#fleet.network.restartObject();
      });
    for (let deaths = 0; deaths < isolates * faults.deathShare; deaths++)
      sometime(() => this.#fleet.replaceIsolate(this.#fleet.anyIsolate()));
  }

  async #sendTraffic(untilMs: number): Promise<void> {
    const runtime = this.#runtime;
    const { perSecond, isInWaves, durationMs } = this.#trial;
    const { trickle, lullMs, burst } = WAVE;
    do {
      if (isInWaves) {
        await this.#arrive(perSecond * trickle.share, runtime.between(...trickle.ms));
        await runtime.sleep(runtime.between(...lullMs));
        await this.#arrive(perSecond * burst.share, runtime.between(...burst.ms));
      } else {
        await this.#arrive(perSecond, durationMs);
      }
      await this.#callAlone();
    } while (runtime.clock.nowMs < untilMs);
  }

  async #arrive(perSecond: number, durationMs: number): Promise<void> {
    const runtime = this.#runtime;
    const gapMs = (): number => (-Math.log(runtime.random()) * 1000) / perSecond;
    this.#trafficMs += durationMs;
    let dueMs = gapMs();
    for (let elapsedMs = 0; elapsedMs < durationMs; elapsedMs++) {
      for (; dueMs < elapsedMs + 1; dueMs += gapMs()) {
        const { shortMs, longMs, longShare } = DURATIONS;
        const [min, max] = runtime.random() < longShare ? longMs : shortMs;
        void this.#fleet.send(this.#fleet.anyIsolate(), Math.round(runtime.between(min, max)));
      }
      await runtime.sleep(1);
    }
  }

  /** Calls until it is refused, and once more, at any isolate, at the very moment that it was told to. */
  async #callAlone(): Promise<void> {
    const fleet = this.#fleet;
    const place = fleet.anyIsolate();
    await this.#runtime.sleep(HOP_MS[1] + 1);
    for (let calls = 0; calls < LONE_CALLS_MAX; calls++) {
      const refused = await fleet.send(place, 0, 0);
      if (refused.waitMs === undefined) continue;
      await this.#runtime.sleep(refused.waitMs);
      const again = await fleet.send(fleet.anyIsolate(), 0, 0);
      if (again.outcome === "failed" || !this.#wasAlone(refused, again)) continue;
      this.#waits++;
      if (again.outcome === "refused") this.#shortWaits++;
      return;
    }
  }

  /** The promise does not cover a refill that a straggler takes first, or a crash during the wait. */
  #wasAlone(refused: Request, again: Request): boolean {
    const { requests, network } = this.#fleet;
    const isRival = (it: Request, id: number): boolean => {
      const chargedAtMs = it.isLocal ? it.decidedAtMs : network.decidedAtMs.get(String(id));
      return it !== again && it.outcome !== "refused" && (chargedAtMs ?? 0) >= refused.sentAtMs;
    };
    return !this.#faultsAtMs.some((atMs) => atMs >= refused.sentAtMs) && !requests.some(isRival);
  }

  #judge(): Verdict {
    const { requests, network } = this.#fleet;
    const answered = requests.filter(({ outcome }) => outcome !== "failed");
    const admitted = answered.filter(({ outcome }) => outcome === "admitted");
    const [overshoot, allowance] = this.#measure(answered, admitted);
    const seconds = [...groupBy(network.calledAtMs, (atMs) => Math.floor(atMs / 1000)).values()];
    return {
      overshoot,
      usedShare: admitted.length / allowance,
      leasedShare: admitted.filter(({ isLocal }) => isLocal).length / admitted.length,
      callsPerSecond: (1000 * network.calledAtMs.length) / this.#trafficMs,
      callsInMedianSecond: percentile(
        seconds.map(({ length }) => length),
        50,
      ),
      callsPerRequest: network.calledAtMs.length / requests.length,
      waits: this.#waits,
      shortWaits: this.#shortWaits,
    };
  }

  #measure(answered: Request[], admitted: Request[]): [overshoot: number, allowance: number] {
    const { limit } = this.#trial;
    if (!("slots" in limit)) {
      return [
        rateOvershoot(
          limit,
          admitted.map(({ decidedAtMs }) => decidedAtMs),
        ),
        rateAllowance(
          limit,
          answered.map(({ sentAtMs }) => sentAtMs),
        ),
      ];
    }
    // A restarted object forgets the slots of the requests that are open.
    const flights = admitted.map(({ decidedAtMs, answeredAtMs, endedAtMs }) => ({
      startMs: answeredAtMs,
      endMs:
        decidedAtMs > this.#restartedAtMs
          ? endedAtMs
          : Math.max(answeredAtMs, Math.min(endedAtMs, this.#restartedAtMs)),
    }));
    const wanted = answered.map(({ sentAtMs, durationMs }) => ({
      startMs: sentAtMs,
      endMs: sentAtMs + durationMs,
    }));
    return [Math.max(0, peakInFlight(flights) - limit.slots), slotAllowance(limit.slots, wanted)];
  }
}

/** Plays a trial through the shipped code, and has the oracle judge it. */
export function runTrial(deploy: Deploy, trial: Trial, seed: number): Promise<Verdict> {
  return new Run(deploy, trial, seed).play();
}
