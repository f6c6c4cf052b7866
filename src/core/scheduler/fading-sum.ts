/** A sum that decays exponentially, so it is about what was added in the last `spanMs`. */
export class FadingSum {
  readonly #spanMs: number;
  #sum = 0;
  #atMs = -Infinity;

  constructor(spanMs: number) {
    this.#spanMs = spanMs;
  }

  read(nowMs: number): number {
    return this.#sum * Math.exp(Math.min(0, this.#atMs - nowMs) / this.#spanMs);
  }

  add(amount: number, nowMs: number): void {
    this.#sum = this.read(nowMs) + amount;
    this.#atMs = Math.max(this.#atMs, nowMs);
  }
}
