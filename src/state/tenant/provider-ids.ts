import type { NamedIds } from "../../core/limits/descriptor.ts";
import { MADE_IDS_MAX } from "../../core/protocols/llm/made-ids.ts";
import { DAY_MS } from "../../lib/util/units.ts";
import { Table, type Database } from "../storage/database.ts";
import type { Platform } from "../storage/platform.ts";

/** A row holds those of one answer's ids that have the same stem: the `first`, and the `rest` in lines. */
export const CREATE_PROVIDER_IDS = `CREATE TABLE provider_ids (
  generation INTEGER NOT NULL, upstream TEXT NOT NULL, stem TEXT NOT NULL,
  first TEXT NOT NULL, rest TEXT NOT NULL,
  PRIMARY KEY (generation, upstream, stem, first)
) WITHOUT ROWID`;

export const IDS_KEPT_MS = 90 * DAY_MS;
/** Rows are grouped in generations, so that the oldest can be found without a second index. */
export const GENERATION_MS = 15 * DAY_MS;
export const GENERATION_ROWS_MAX = 500_000;
export const GENERATIONS_MAX = 8;
/** One row in this many is counted for them all, as counting each would double the writes. */
const ROWS_PER_SAMPLE = 256;
const SWEEP_ROWS_MAX = 4 * ROWS_PER_SAMPLE;
/** Only a server that repeats its ids makes a row grow. */
const ROW_CHARS_MAX = 65_536;
const STEM_CHARS = 16;
const GENERATIONS_KEY = "provider_id_generations";

interface Generation {
  readonly openedAtMs: number;
  /** An estimate of its rows. */
  readonly rows: number;
}

/** The ids that one answer made. */
export interface MadeIds {
  readonly upstream: string;
  readonly ids: readonly string[];
}

/** The ids of one open stream. */
export interface StreamIds {
  add(ids: readonly string[]): void;
  save(): void;
  close(): void;
}

/**
 * The start of an id, behind its type's prefix. OpenAI, Azure and xAI begin a response's id and
 * those of its items alike, so they share a row. Other ids take a row each.
 */
function stemOf(id: string): string {
  const start = /^\w+:(?:[a-z]+_)*/.exec(id)?.[0].length ?? 0;
  return id.slice(start, start + STEM_CHARS);
}

const endOf = ({ openedAtMs }: Generation): number => openedAtMs + GENERATION_MS + IDS_KEPT_MS;

/** The ids of what a tenant's calls have stored at LLM providers. */
export class ProviderIds extends Table {
  readonly #platform: Pick<Platform, "now" | "random">;
  /** The ids that open streams have shown so far. A client that stops one may name them at once. */
  readonly #shown = new Map<Set<string>, string>();

  constructor(database: Database, platform: Pick<Platform, "now" | "random">) {
    super(database);
    this.#platform = platform;
  }

  /** Returns the place of an id that is not the tenant's, unless one of the upstreams made them all. */
  findUnowned({ upstreams, ids }: NamedIds): number | undefined {
    const generations = this.#generations();
    const places = upstreams.map((upstream) =>
      ids.findIndex((id) => !this.#owns(generations, upstream, id)),
    );
    return places.includes(-1) ? undefined : Math.max(0, ...places);
  }

  /** Stores the ids that an answer made. Storing them twice changes nothing. */
  record({ upstream, ids }: MadeIds): void {
    const byStem = new Map<string, string[]>();
    for (const id of ids.slice(0, MADE_IDS_MAX)) {
      const stem = stemOf(id);
      if (!byStem.get(stem)?.push(id)) byStem.set(stem, [id]);
    }
    for (const [stem, [first, ...rest]] of byStem) {
      this.database.write(
        `INSERT INTO provider_ids VALUES (?, ?, ?, ?, ?)
         ON CONFLICT DO UPDATE SET rest = rest || excluded.rest
         WHERE length(rest) < ${ROW_CHARS_MAX} AND NOT instr(rest, excluded.rest)`,
        this.#takeRow(),
        upstream,
        stem,
        first,
        `\n${rest.join("\n")}\n`,
      );
    }
  }

  /** Follows a stream. Its ids count from when they are seen, and are stored by `save` or `close`. */
  follow(upstream: string): StreamIds {
    const shown = new Set<string>();
    const unsaved: string[] = [];
    this.#shown.set(shown, upstream);
    const save = (): void => {
      if (unsaved.length > 0 && this.#shown.has(shown))
        this.record({ upstream, ids: unsaved.splice(0) });
    };
    return {
      add(ids) {
        for (const id of ids) {
          if (shown.has(id) || shown.size >= MADE_IDS_MAX) continue;
          shown.add(id);
          unsaved.push(id);
        }
      },
      save,
      close: () => {
        save();
        this.#shown.delete(shown);
      },
    };
  }

  /** Drops the ids of open streams, so that none is stored behind the tenant's deletion. */
  forget(): void {
    this.#shown.clear();
  }

  /** Deletes some of the rows that have run out. Returns when to call it again, if any are left. */
  sweep(): number | undefined {
    const nowMs = this.#platform.now();
    const oldest = this.#generations().at(-1);
    const before = oldest?.openedAtMs ?? Number.MAX_SAFE_INTEGER;
    const expired =
      "SELECT generation, upstream, stem, first FROM provider_ids WHERE generation < ?";
    this.database.erase(
      `DELETE FROM provider_ids WHERE (generation, upstream, stem, first) IN (${expired} LIMIT ?)`,
      before,
      SWEEP_ROWS_MAX,
    );
    if (this.database.value(`${expired} LIMIT 1`, before) !== undefined) return nowMs;
    return oldest && endOf(oldest);
  }

  /** The generations that still count, the newest first. */
  #generations(): Generation[] {
    const nowMs = this.#platform.now();
    return (this.database.get<Generation[]>(GENERATIONS_KEY) ?? []).filter(
      (it) => endOf(it) > nowMs,
    );
  }

  #owns(generations: readonly Generation[], upstream: string, id: string): boolean {
    // It stands for state that no answer makes, and would match a row's empty line.
    if (id === "") return false;
    const isStoredIn = ({ openedAtMs }: Generation): boolean =>
      this.database.value(
        `SELECT 1 FROM provider_ids WHERE generation = ? AND upstream = ? AND stem = ?
         AND (first = ? OR instr(rest, ?)) LIMIT 1`,
        openedAtMs,
        upstream,
        stemOf(id),
        id,
        `\n${id}\n`,
      ) !== undefined;
    return (
      generations.some(isStoredIn) ||
      [...this.#shown].some(([shown, source]) => source === upstream && shown.has(id))
    );
  }

  /** Counts a new row, and returns its generation. A counted row also sweeps more than it stands for. */
  #takeRow(): number {
    const nowMs = this.#platform.now();
    const generations = this.#generations();
    const [newest, ...older] = generations;
    if (
      !newest ||
      newest.rows >= GENERATION_ROWS_MAX ||
      nowMs >= newest.openedAtMs + GENERATION_MS
    ) {
      const opened = { openedAtMs: Math.max(nowMs, (newest?.openedAtMs ?? 0) + 1), rows: 0 };
      this.database.put(GENERATIONS_KEY, [opened, ...generations].slice(0, GENERATIONS_MAX));
      return opened.openedAtMs;
    }
    if (this.#platform.random() < 1 / ROWS_PER_SAMPLE) {
      const counted = { ...newest, rows: newest.rows + ROWS_PER_SAMPLE };
      this.database.put(GENERATIONS_KEY, [counted, ...older]);
      this.sweep();
    }
    return newest.openedAtMs;
  }
}
