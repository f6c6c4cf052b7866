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
  readonly #members = new Set<Member>();

  add(member: Member): void {
    this.#members.add(member);
  }

  remove(member: Member): void {
    this.#members.delete(member);
  }

  read(nowMs: number): Sample[] {
    for (const member of this.#members) {
      if (nowMs - member.renewedAtMs > GAUGE_LIFETIME_MS) this.#members.delete(member);
    }
    return sumSamples([...this.#members].flatMap((member) => member.read()));
  }
}
