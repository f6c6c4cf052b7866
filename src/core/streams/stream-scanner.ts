import type { StreamFormat } from "../../lib/http/head.ts";
import { Pieces } from "../../lib/util/bytes.ts";
import type { ObservedUsage } from "../cost/observed-usage.ts";
import { readEvent } from "./event.ts";
import { Framer } from "./framing.ts";
import type { Inspector } from "./pipeline.ts";

/** What may wait unparsed. The relay reports on a stream that ends well, so a short one is never parsed here. */
const UNPARSED_BYTES_MAX = 8 * 1024;

export interface ScannerSetup {
  readonly format: StreamFormat;
  readonly inspector: Inspector;
  readonly eventBytesMax: number;
  /** Accounts for the unfinished event, and says whether there is room for it. */
  readonly mayKeep: (bytes: number) => boolean;
}

/** Follows a stream for its usage, apart from the relay, which may end or be lost before that comes. */
export class StreamScanner {
  readonly #setup: ScannerSetup;
  readonly #unparsed = new Pieces();
  #framer: Framer;
  #hasEnded = false;

  constructor(setup: ScannerSetup) {
    this.#setup = setup;
    this.#framer = new Framer(setup.format);
  }

  push(chunk: Uint8Array): void {
    this.#unparsed.add(chunk);
    if (this.#unparsed.length > UNPARSED_BYTES_MAX) this.#parse();
  }

  /** Notes that no more will come, so that a last event needs no ending. */
  end(): void {
    this.#hasEnded = true;
  }

  observedUsage(): ObservedUsage {
    this.#parse();
    return this.#setup.inspector.findings?.().evidence ?? {};
  }

  hasFinalUsage(): boolean {
    return this.observedUsage().isUsageFinal === true;
  }

  #parse(): void {
    const { format, inspector, eventBytesMax, mayKeep } = this.#setup;
    for (const { kind, bytes } of this.#framer.push(this.#unparsed.take()))
      if (kind === "event") inspector.inspect(readEvent(bytes, format));
    const rest = this.#hasEnded ? this.#framer.finish() : undefined;
    if (rest?.length) inspector.inspect(readEvent(rest, format));

    const { pendingBytes } = this.#framer;
    if (pendingBytes <= eventBytesMax && mayKeep(pendingBytes)) return;
    // An event that cannot be kept is skipped. The usage may yet come in a later one.
    this.#framer = new Framer(format);
    mayKeep(0);
  }
}
