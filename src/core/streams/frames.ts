import { concat, Pieces, piecesOf, toBytes, toText } from "../../lib/util/bytes.ts";
import type { StreamReport } from "./pipeline.ts";

/*
 * The wire between the relay and the Worker. RPC cuts chunks anywhere, and an object can die in the
 * middle of an event, of which the client must get nothing. So whole events travel in frames, each a
 * kind, a length and a payload, and the last frame is a report.
 */
const HEADER_BYTES = 5;
const EVENTS = 0;
const REPORT = 1;
/**
 * The largest write. A large frame leaves in pieces, so that the budget counts each byte at one end
 * of the wire only.
 */
const WRITE_BYTES_MAX = 256 * 1024;

export type Frame =
  | { readonly kind: "events"; readonly bytes: Uint8Array }
  | { readonly kind: "report"; readonly report: StreamReport };

function frame(kind: number, parts: readonly Uint8Array[]): Uint8Array {
  const bytes = concat([new Uint8Array(HEADER_BYTES), ...parts]);
  bytes[0] = kind;
  new DataView(bytes.buffer).setUint32(1, bytes.length - HEADER_BYTES);
  return bytes;
}

export function eventsFrame(events: readonly Uint8Array[]): Uint8Array {
  return frame(EVENTS, events);
}

export function packInFrame(events: readonly Uint8Array[]): Uint8Array[] {
  return piecesOf(eventsFrame(events), WRITE_BYTES_MAX);
}

export function reportFrame(report: StreamReport): Uint8Array {
  return frame(REPORT, [toBytes(JSON.stringify(report))]);
}

export class FrameReader {
  readonly #pieces = new Pieces();
  /** The kind of the frame whose payload is being collected. */
  #kind: number | undefined;
  #wantedBytes = HEADER_BYTES;

  get pendingBytes(): number {
    return this.#pieces.length;
  }

  push(chunk: Uint8Array): Frame[] {
    const frames: Frame[] = [];
    let rest = chunk;
    while (this.#pieces.length + rest.length >= this.#wantedBytes) {
      const missingBytes = this.#wantedBytes - this.#pieces.length;
      const bytes = this.#pieces.takeWith(rest.subarray(0, missingBytes));
      rest = rest.subarray(missingBytes);

      if (this.#kind === undefined) {
        this.#kind = bytes[0];
        this.#wantedBytes = new DataView(bytes.buffer, bytes.byteOffset).getUint32(1);
        continue;
      }
      frames.push(
        this.#kind === EVENTS
          ? { kind: "events", bytes }
          : { kind: "report", report: JSON.parse(toText(bytes)) as StreamReport },
      );
      this.#kind = undefined;
      this.#wantedBytes = HEADER_BYTES;
    }
    this.#pieces.add(rest);
    return frames;
  }
}
