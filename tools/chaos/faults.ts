import { setTimeout as sleep } from "node:timers/promises";
import type { Dice } from "./dice.ts";
import type { Binding, Target } from "./orders.ts";
import { policyFor, SCALES } from "./policy.ts";
import type { Fault, Tenant } from "./record.ts";
import type { Stage } from "./traffic/client.ts";

type Kind = Fault["kind"];

const IN_PROCESS: readonly Kind[] = ["abort", "refused writes", "lost writes", "abort"];
/** Taken in turn, so that even a short run has every kind. */
const WITH_RESTARTS: readonly Kind[] = ["SIGKILL", ...IN_PROCESS, "changed policy", ...IN_PROCESS];

const BINDING_WEIGHTS: Record<Binding, number> = {
  TENANT: 9,
  UPSTREAM: 5,
  JOBS: 3,
  RUNNER: 2,
  MONITOR: 1,
};

export interface FaultOptions {
  readonly upstreamUrl: string;
  readonly victims: ReadonlySet<Tenant>;
  /** A soak has none, as a new process would have a new heap. */
  readonly hasRestarts: boolean;
}

/** Does to the gateway what its platform might, one fault at a time. */
export class Faults {
  readonly #stage: Stage;
  readonly #dice: Dice;
  readonly #options: FaultOptions;
  #scale: number = SCALES[0];
  /** The record also has the aborts that hot tenants order themselves. */
  injected = 0;

  constructor(stage: Stage, dice: Dice, options: FaultOptions) {
    this.#stage = stage;
    this.#dice = dice;
    this.#options = options;
  }

  async injectNext(): Promise<void> {
    const { faults, scales } = this.#stage.record;
    const kinds = this.#options.hasRestarts ? WITH_RESTARTS : IN_PROCESS;
    const kind = kinds[this.injected % kinds.length] as Kind;
    const startMs = Date.now();
    if (kind === "SIGKILL" || kind === "changed policy") {
      if (kind === "changed policy") this.#scale = SCALES[this.#scale === SCALES[0] ? 1 : 0];
      await this.#stage.gateway.killAndRestart(policyFor(this.#options.upstreamUrl, this.#scale));
      faults.push({ kind, startMs, endMs: Date.now() });
      this.injected++;
      scales.push({ amount: this.#scale, startMs, endMs: Date.now() });
      return;
    }

    const target = this.#pickTarget();
    if (!(await this.#stage.gateway.order<boolean>({ kind, target }))) return;
    if (kind !== "abort") {
      await sleep(this.#dice.between(200, 800));
      await this.#stage.gateway.order({ kind: "mend storage" });
    }
    faults.push({ kind, target, startMs, endMs: Date.now() });
    this.injected++;
  }

  #pickTarget(): Target {
    const binding = this.#dice.weighted(BINDING_WEIGHTS);
    if (binding === "RUNNER" || binding === "MONITOR") return { binding };
    const tenants = [...this.#options.victims].map(({ name }) => name);
    const names = binding === "UPSTREAM" ? ["pool", "narrow", "works", "held", "brittle"] : tenants;
    return { binding, name: this.#dice.pick(names) };
  }
}
