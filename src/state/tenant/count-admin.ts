import { shown } from "../../core/cost/money.ts";
import type { Subject } from "../../core/limits/descriptor.ts";
import { limitKey, type RateLimit } from "../../core/limits/limit.ts";
import type { JsonRecord } from "../../lib/util/json.ts";
import { partitionOf } from "../../policy/limit-costs.ts";
import type { PlanLimit } from "../../policy/plans.ts";
import { OPERATOR, type Change } from "../storage/audit-log.ts";
import type { CountFacts, Fullest, LimitName } from "./admin-rpc.ts";
import { factsOf, readFullest, type CountSource, type JobTally } from "./fullest-counts.ts";
import type { Rejected } from "./patch.ts";
import {
  checkCountReset,
  chooseReset,
  isEmpty,
  NO_SUCH_RATE,
  type Resetter,
  type Selector,
} from "./selector.ts";
import { definedName } from "./settings.ts";
import type { TenantStores } from "./stores.ts";

/** A divided limit whose fullest counts are wanted. */
export interface AskedLimit extends LimitName {
  readonly jobs?: readonly JobTally[];
}

/** The caller of the management API, and what `TenantAdmin` does on its behalf. */
interface Caller {
  readonly subject: Subject;
  readonly actor: string;
  subjectOf(selector: Selector): Subject | Rejected;
  /** A subject's limits, and the own limit of each of `names` that is for another. */
  limitsWith(names: readonly string[], subject: Subject): PlanLimit[];
  audit(change: Change): void;
}

/** Finds and resets the single counts of a tenant's limits, for one caller. */
export class CountAdmin {
  readonly #stores: TenantStores;
  readonly #now: () => number;
  readonly #caller: Caller;

  constructor(stores: TenantStores, now: () => number, caller: Caller) {
    this.#stores = stores;
    this.#now = now;
    this.#caller = caller;
  }

  /** Reads the fullest counts of each limit, or nothing for one that is gone. */
  fullest(names: readonly AskedLimit[], countsMax: number): (Fullest | undefined)[] {
    const asked = names.map(({ name, isOwn, jobs }) => {
      const [limit] = this.#limitsNamed(name, isOwn);
      return limit && { limit, jobs };
    });
    const known = asked.filter((it) => it !== undefined);
    const { limitChecker } = this.#stores;
    const found = readFullest(limitChecker, known, this.#countSource(), countsMax, this.#now());
    return asked.map((it) => it && found[known.indexOf(it)]);
  }

  /** Forgets what a limit has spent in the one count that `selector` names, or in all if it is empty. */
  resetSelected(name: string, selector: Selector, isOwn?: boolean): Rejected | undefined {
    const { subject } = this.#caller;
    // A key may have another plan than the one who asks.
    const whose = selector.key === undefined ? subject : this.#caller.subjectOf(selector);
    if ("kind" in whose) return whose;
    const limit = chooseReset(this.#limitsNamed(name, isOwn, whose), selector, this.#resetter());
    if ("kind" in limit) return limit;
    const partition = partitionOf(limit, { ...subject, ...selector }, selector);
    this.#reset(limit, partition, selector, isEmpty(selector));
    return undefined;
  }

  /** Forgets what one of the counts that `fullest` gave has spent. `whose` is for the audit log. */
  resetPartition(
    { name, isOwn }: LimitName,
    partition: string,
    whose: CountFacts,
  ): Rejected | undefined {
    const [named] = this.#limitsNamed(name, isOwn);
    const facts = named && factsOf(named, partition);
    const limit = facts ? checkCountReset(named, facts, this.#resetter()) : NO_SUCH_RATE;
    if ("kind" in limit) return limit;
    this.#reset(limit, partition, whose, false);
    return undefined;
  }

  #limitsNamed(
    name: string,
    isOwn: boolean | undefined,
    subject = this.#caller.subject,
  ): PlanLimit[] {
    return this.#caller
      .limitsWith([name], subject)
      .filter((it) => definedName(it) === name)
      .filter((it) => isOwn === undefined || isOwn === (it.source === "own"));
  }

  #countSource(): CountSource {
    return {
      limitFor: (limit, { key }) => {
        const whose = key ? this.#caller.subjectOf({ key }) : undefined;
        const limits = !whose || "kind" in whose ? [] : this.#caller.limitsWith([], whose);
        return limits.find((it) => limitKey(it) === limitKey(limit)) ?? limit;
      },
      describe: (limit, facts) => ({
        keyName: facts.key ? this.#stores.keys.get(facts.key)?.name : undefined,
        mayReset: "rate" in checkCountReset(limit, facts, this.#resetter()),
      }),
    };
  }

  /** Resets a partition, or the whole limit, and audits what that partition had left before and after. */
  #reset(
    limit: PlanLimit & RateLimit,
    partition: string,
    whose: JsonRecord,
    isWhole: boolean,
  ): void {
    const { limitChecker, holds } = this.#stores;
    const count = (): JsonRecord => {
      const [status] = limitChecker.read([{ limit, partition, amount: 0 }], this.#now());
      const remaining = shown(status?.remaining ?? 0, limit.meter);
      return { ...(limit.source === "own" && { source: "own" }), ...whose, remaining };
    };
    const before = count();
    if (isWhole) this.#stores.resetCounters(limitKey(limit));
    else {
      holds.noteReset(limitKey(limit), this.#now(), partition);
      limitChecker.reset(limit, partition, this.#now());
    }
    const target = definedName(limit);
    this.#caller.audit({ action: "limit.reset", target, before, after: count() });
  }

  #resetter(): Resetter {
    const { actor, subject } = this.#caller;
    if (actor === OPERATOR) return "operator";
    return subject.key !== undefined && subject.team !== undefined ? "team-manager" : "manager";
  }
}
