import { RpcTarget } from "cloudflare:workers";
import { sleep } from "../src/lib/util/sleep.ts";
import { causeOf } from "../src/runtime/job-metrics.ts";
import type { Platform } from "../src/state/storage/platform.ts";

type Methods = Record<string | symbol, (...args: unknown[]) => unknown>;
const targetClasses = new Map<object, new (instance: object) => object>();

/**
 * Makes an `RpcTarget` class that forwards each method of `prototype`. Only an `RpcTarget` crosses
 * RPC by reference, and the classes in `src/state` cannot extend it, as they also run in Node.
 */
function targetClassOf(prototype: object): new (instance: object) => object {
  return class Target extends RpcTarget {
    readonly #instance: Methods;

    constructor(instance: object) {
      super();
      this.#instance = instance as Methods;
    }

    static {
      for (const name of Reflect.ownKeys(prototype).filter((it) => it !== "constructor"))
        Reflect.set(this.prototype, name, function (this: Target, ...args: unknown[]) {
          return this.#instance[name]?.(...args);
        });
    }
  };
}

/** The Workers runtime, as the rules in `src/state` use it. */
export const PLATFORM: Platform = {
  now: () => Date.now(),
  sleep,
  random: () => Math.random(),
  causeOf,
  expose(instance) {
    const prototype = Object.getPrototypeOf(instance) as object;
    let Target = targetClasses.get(prototype);
    if (!Target) targetClasses.set(prototype, (Target = targetClassOf(prototype)));
    return new Target(instance) as typeof instance;
  },
};
