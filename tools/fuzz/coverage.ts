import { Session, type Profiler } from "node:inspector";

const SOURCE = new URL("../../src/", import.meta.url).href;
/** In bits: 256 runs of a block and more count as the same. */
const MAGNITUDE_MAX = 9;

/** What V8's block counters have shown of `src/`. Only code that is loaded afterwards has them. */
export class Coverage {
  readonly #session = new Session();
  readonly #features = new Set<string>();
  readonly #blocks = new Set<string>();

  constructor() {
    this.#session.connect();
    this.#session.post("Profiler.enable");
    this.#session.post("Profiler.startPreciseCoverage", { callCount: true, detailed: true });
  }

  /** A feature is a block together with the order of magnitude of how often one input ran it. */
  get features(): number {
    return this.#features.size;
  }

  /** Resets the counters, and says whether the one input that they counted had a new feature. */
  takeIsNew(): boolean {
    return this.#takeInto(this.#features, MAGNITUDE_MAX);
  }

  /** The same for many inputs, of which the counters can only tell that some ran a new block. */
  takeHasNewBlock(): boolean {
    return this.#takeInto(this.#blocks, 1);
  }

  forget(): void {
    this.#take();
    this.#features.clear();
    this.#blocks.clear();
  }

  #takeInto(seen: Set<string>, magnitudeMax: number): boolean {
    const known = seen.size;
    for (const { scriptId, url, functions } of this.#take()) {
      if (!url.startsWith(SOURCE)) continue;
      for (const { startOffset, endOffset, count } of functions.flatMap(({ ranges }) => ranges)) {
        const magnitude = Math.min(32 - Math.clz32(count), magnitudeMax);
        seen.add(`${scriptId} ${startOffset} ${endOffset} ${magnitude}`);
      }
    }
    return seen.size > known;
  }

  #take(): Profiler.ScriptCoverage[] {
    let scripts: Profiler.ScriptCoverage[] = [];
    // A session on its own thread answers before `post` returns.
    this.#session.post("Profiler.takePreciseCoverage", (error, reply) => {
      if (error) throw error;
      scripts = reply.result;
    });
    return scripts;
  }
}
