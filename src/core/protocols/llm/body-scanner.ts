import type { JsonRecord } from "../../../lib/util/json.ts";
import type { ObservedUsage } from "../../cost/observed-usage.ts";
import { JsonScanner } from "./json-scanner.ts";
import { MADE_IDS_MAX, madeIdsIn, type IdGrammar } from "./made-ids.ts";
import { mergeShapes, REPORTS_SHAPE, type Shape } from "./usage-reports.ts";
import { UsageTracker } from "./usage-tracker.ts";

const shapes = new WeakMap<IdGrammar, Shape>();

function shapeFor(ids: IdGrammar | undefined): Shape {
  if (!ids) return REPORTS_SHAPE;
  const shape = shapes.get(ids) ?? mergeShapes(REPORTS_SHAPE, ids.shape);
  shapes.set(ids, shape);
  return shape;
}

/** Finds the usage and the ids in a plain response as it streams past. */
export class BodyScanner {
  readonly #tracker: UsageTracker;
  readonly #idGrammar: IdGrammar | undefined;
  readonly #ids = new Set<string>();
  readonly #scanner: JsonScanner;

  constructor(isCacheApart: boolean, idGrammar?: IdGrammar) {
    this.#idGrammar = idGrammar;
    this.#tracker = new UsageTracker(isCacheApart);
    this.#scanner = new JsonScanner(shapeFor(idGrammar), {
      onOutput: (tokens) => this.#tracker.seeOutput(tokens),
      onObject: (kept) => this.#note(kept),
    });
  }

  push(chunk: Uint8Array): void {
    this.#scanner.push(chunk);
  }

  observedUsage(): ObservedUsage {
    const tracker = this.#tracker;
    const { objects, isSeries, isListClosed } = this.#scanner;
    // The usage of an answer that broke off behind it still counts.
    const open = this.#scanner.unfinished();
    if (open) tracker.note(open);
    // A series that is no list has no end mark, and may open with zeros.
    const isSingle = objects === 1 && !isSeries;
    return tracker.observed(isSingle || isListClosed || (!open && tracker.hasTokens));
  }

  /** The ids in the values that have ended. */
  madeIds(): string[] {
    return [...this.#ids];
  }

  #note(kept: JsonRecord): void {
    this.#tracker.note(kept);
    for (const id of this.#idGrammar ? madeIdsIn(this.#idGrammar, kept) : [])
      if (this.#ids.size < MADE_IDS_MAX) this.#ids.add(id);
  }
}
