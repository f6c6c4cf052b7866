import { sumSamples, type Sample } from "./metric.ts";

/** How long a member counts after it was last renewed. */
export const GAUGE_LIFETIME_MS = 30_000;

/** Something that is open, and its part of some gauges. */
export interface Member {
  renewedAtMs: number;
  read(): Sample[];
}

/** What is open in an isolate. Members expire, because a cancelled request may run no clean-up. */
export class GaugeSet {
  /**
   * A `Set` that keeps changing leaves a chain of old tables, which still point to their entries until
   * a full collection. Each entry is therefore a box, which is emptied so that its request can be freed.
   */
  readonly #boxes = new Set<{ member: Member | undefined }>();

  /** Returns a function that removes the member. */
  add(member: Member): () => void {
    const box: { member: Member | undefined } = { member };
    this.#boxes.add(box);
    return () => {
      box.member = undefined;
      this.#boxes.delete(box);
    };
  }

  read(nowMs: number): Sample[] {
    for (const box of this.#boxes) {
      if (box.member && nowMs - box.member.renewedAtMs > GAUGE_LIFETIME_MS) this.#boxes.delete(box);
    }
    return sumSamples([...this.#boxes].flatMap(({ member }) => member?.read() ?? []));
  }
}
