import type { Subject } from "../../core/limits/descriptor.ts";
import { CALLER_FACTS, type CallerFact } from "../../policy/condition.ts";
import { shapeOf, summarizeShapes, type LeaseRule } from "../../policy/lease-scope.ts";
import { targetOf, type LimitTarget } from "../../policy/limit-target.ts";
import type { Plan, PlanLimit } from "../../policy/plans.ts";
import { Table } from "../storage/database.ts";
import { compileCustom, namedApart, type CustomLimit } from "./settings.ts";

/** `shape` is what a lease's scope must know of the limit. It is null if no leased request can meet that. */
export const CREATE_TARGETED_LIMITS = `
  CREATE TABLE targeted_limits (
    name TEXT PRIMARY KEY,
    fact TEXT NOT NULL,
    target TEXT NOT NULL,
    shape TEXT,
    record TEXT NOT NULL
  ) WITHOUT ROWID;
  CREATE INDEX limits_by_target ON targeted_limits (fact, target);`;

export const TARGETED_LIMITS_MAX = 1000;
/** The most limits for one key, user or team, as each of its requests is matched against them all. */
export const LIMITS_PER_TARGET_MAX = 16;
const TALLIES_KEY = "targeted_limits";

/** How many of the limits are for keys, for users and for teams, and how many look at the path. */
type Tallies = Readonly<Record<CallerFact | "path", number>>;
const NO_TALLIES: Tallies = { key: 0, user: 0, team: 0, path: 0 };

export interface TargetFilter {
  readonly fact?: CallerFact;
  /** A part of the limit's name or of its target's, in either case of ASCII. */
  readonly search?: string;
  /** Keys that match by their names, which their limits do not hold. */
  readonly keyIds?: readonly string[];
}

const compile = (limit: CustomLimit): PlanLimit[] => compileCustom(limit, "own");

/**
 * The tenant's own limits that are each for one key, user or team. They are rows under an index, so
 * a decision reads only its caller's, and a change writes only one.
 */
export class TargetedLimits extends Table {
  /** The limits of each target that has called, and has any. */
  readonly #compiled = new Map<string, PlanLimit[]>();
  #knownTallies: Tallies | undefined;
  #leaseRules: LeaseRule[][] | undefined;

  get count(): number {
    const { key, user, team } = this.#tallies;
    return key + user + team;
  }

  /** Sets of rules that each tell apart all requests which these limits do. The shortest is last. */
  get leaseRules(): readonly LeaseRule[][] | undefined {
    if (this.count === 0) return undefined;
    const query = `SELECT json_object('fact', fact, 'shape', json(shape), 'names', json_group_array(DISTINCT target))
      AS record FROM targeted_limits WHERE shape IS NOT NULL GROUP BY fact, shape`;
    return (this.#leaseRules ??= summarizeShapes(this.records(query)));
  }

  /** The plan with the limits that name the subject. */
  join(plan: Plan, subject: Pick<Subject, CallerFact>): Plan {
    if (this.count === 0) return plan;
    const limits = [...plan.limits];
    for (const fact of CALLER_FACTS) {
      const name = subject[fact];
      if (name === undefined) continue;
      for (const own of this.of({ fact, name })) limits.push(namedApart(own, plan.limits));
    }
    // It is the same for all of the tenant's callers, as a Worker remembers it by the tenant.
    const varies = this.#tallies.path > 0 ? "path" : (plan.varies ?? "caller");
    return { ...plan, limits, varies };
  }

  of({ fact, name }: LimitTarget): readonly PlanLimit[] {
    if (this.#tallies[fact] === 0) return [];
    const known = this.#compiled.get(`${fact} ${name}`);
    if (known) return known;
    const query = "SELECT record FROM targeted_limits WHERE fact = ? AND target = ? ORDER BY name";
    const limits = this.records<CustomLimit>(query, fact, name).flatMap(compile);
    if (limits.length > 0) this.#compiled.set(`${fact} ${name}`, limits);
    return limits;
  }

  get(name: string): PlanLimit | undefined {
    if (this.count === 0) return undefined;
    const query = "SELECT record FROM targeted_limits WHERE name = ?";
    return this.records<CustomLimit>(query, name).flatMap(compile)[0];
  }

  list(
    rowsMax: number,
    afterName = "",
    { fact, search = "", keyIds = [] }: TargetFilter = {},
  ): PlanLimit[] {
    if (this.count === 0) return [];
    const query = `SELECT record FROM targeted_limits WHERE name > ? AND fact = coalesce(?, fact)
      AND (instr(lower(name || char(10) || target), lower(?))
        OR fact = 'key' AND target IN (SELECT value FROM json_each(?)))
      ORDER BY name LIMIT ?`;
    const ids = JSON.stringify(keyIds);
    return this.records<CustomLimit>(query, afterName, fact ?? null, search, ids, rowsMax).flatMap(
      compile,
    );
  }

  add(limit: PlanLimit, target: LimitTarget): void {
    const { name, definition } = limit;
    const shape = shapeOf(limit);
    this.database.write(
      "INSERT INTO targeted_limits VALUES (?, ?, ?, ?, ?)",
      name,
      target.fact,
      target.name,
      shape && JSON.stringify(shape),
      JSON.stringify({ name, definition }),
    );
    this.#noteChange(limit, target, 1);
  }

  /** Removes a limit, if it is one of these. */
  remove(limit: PlanLimit): void {
    const target = targetOf(limit.when);
    if (!target) return;
    this.database.erase("DELETE FROM targeted_limits WHERE name = ?", limit.name);
    this.#noteChange(limit, target, -1);
  }

  reload(): void {
    this.#compiled.clear();
    this.#knownTallies = undefined;
    this.#leaseRules = undefined;
  }

  get #tallies(): Tallies {
    return (this.#knownTallies ??= this.database.get<Tallies>(TALLIES_KEY) ?? NO_TALLIES);
  }

  #noteChange(limit: PlanLimit, { fact, name }: LimitTarget, step: 1 | -1): void {
    const before = this.#tallies;
    const path = before.path + (limit.when.path ? step : 0);
    this.#knownTallies = { ...before, [fact]: before[fact] + step, path };
    this.database.put(TALLIES_KEY, this.#knownTallies);
    this.#compiled.delete(`${fact} ${name}`);
    if (shapeOf(limit)) this.#leaseRules = undefined;
  }
}
