import { createContext, Script } from "node:vm";
import type { Target } from "./target.ts";

/** Linear work on the largest input takes a fraction of this, even with every block counted. */
const CPU_MS_MAX = 3000;
const HANG_MS = 120_000;
const SHRINK_MS_MAX = 5000;

export interface Fault {
  /** The same for all inputs that fail in one way. */
  readonly kind: string;
  readonly detail: string;
}

// Only a script's timeout can stop a loop that never ends.
const sandbox = createContext({});
const script = new Script("check()");

function toFault(error: unknown): Fault {
  const { name, message, stack = "" } = error as Error;
  const [, place = ""] = /\/((?:src|fuzz)\/[\w/-]+\.ts:\d+)/.exec(stack) ?? [];
  // Where a stack overflows is a matter of chance.
  const where = error instanceof RangeError ? place.replace(/:\d+$/, "") : place;
  return { kind: `${name} at ${where}`, detail: message.slice(0, 1000) };
}

/** Runs one input, given as Latin-1. */
export function tryInput(target: Target, input: string): Fault | undefined {
  const before = process.cpuUsage();
  try {
    sandbox.check = (): void => target.check(Buffer.from(input, "latin1"));
    script.runInContext(sandbox, { timeout: HANG_MS });
  } catch (error) {
    return toFault(error);
  }
  const cpuMs = process.cpuUsage(before).user / 1000;
  return cpuMs > CPU_MS_MAX
    ? { kind: "Too slow", detail: `${Math.round(cpuMs)} ms of CPU` }
    : undefined;
}

/** Drops ever smaller parts of an input, for as long as it fails in the same way. */
export function shrink(target: Target, input: string, { kind }: Fault): string {
  const endMs = performance.now() + SHRINK_MS_MAX;
  let smallest = input;
  for (
    let length = input.length >> 1;
    length > 0;
    length = length > 24 ? length >> 1 : length - 1
  ) {
    for (let at = 1; at < smallest.length && performance.now() < endMs;) {
      const shorter = smallest.slice(0, at) + smallest.slice(at + length);
      if (tryInput(target, shorter)?.kind === kind) smallest = shorter;
      else at += length > 24 ? length : 1;
    }
  }
  return smallest;
}
