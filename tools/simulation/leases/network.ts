import type { Deployment } from "./deployment.ts";
import { Process, type Runtime } from "./runtime.ts";
import { MemoryStorage } from "./storage.ts";

export const HOP_MS = [2, 15] as const;
/** A message that is held up arrives after its lease has ended, and after later ones. */
const HELD_UP_MS = [300, 2000] as const;

type Methods = Record<string | symbol, (...values: unknown[]) => unknown>;

/** Something in one life of the object that isolates can call. */
interface Callee {
  readonly process: Process;
  readonly methods: () => Methods;
}

const isRpcTarget = (value: unknown): value is Methods =>
  typeof value === "object" && value !== null && "isRpcTarget" in value;

/** The tenant's object, and the calls that isolates make to it. */
export class Network {
  readonly #storage = new MemoryStorage();
  readonly calledAtMs: number[] = [];
  /** When the object answered each request that it was asked to decide, by the request's id. */
  readonly decidedAtMs = new Map<string, number>();
  readonly #runtime: Runtime;
  readonly #deployment: Deployment;
  readonly #lossShare: number;
  #object: Callee;

  /** `lossShare` of the calls go wrong: on the way there or back, they are lost or held up. */
  constructor(runtime: Runtime, deployment: Deployment, lossShare: number) {
    this.#runtime = runtime;
    this.#deployment = deployment;
    this.#lossShare = lossShare;
    this.#object = this.#sleepingObject();
  }

  /** Fails the calls under way. The next call wakes a new object on the same storage. */
  restartObject(): void {
    this.#object.process.kill();
    this.#object = this.#sleepingObject();
  }

  stubFor(isolate: Process): object {
    return this.#stub(isolate, () => this.#object);
  }

  #sleepingObject(): Callee {
    let object: object | undefined;
    const methods = (): Methods =>
      (object ??= this.#deployment.startObject(this.#storage)) as Methods;
    return { process: new Process(), methods };
  }

  #stub(isolate: Process, callee: () => Callee, dispose?: () => void): object {
    const get = (_: object, name: string | symbol): unknown => {
      if (typeof name === "symbol") return name === Symbol.dispose ? dispose : undefined;
      if (name === "then") return undefined;
      return (...values: unknown[]) => this.#call(isolate, callee(), name, structuredClone(values));
    };
    return new Proxy({}, { get });
  }

  #call(isolate: Process, callee: Callee, name: string, values: unknown[]): Promise<unknown> {
    const runtime = this.#runtime;
    this.calledAtMs.push(runtime.clock.nowMs);
    const mishap = runtime.random() < this.#lossShare ? Math.floor(runtime.random() * 4) : -1;
    const [isCallLost, isAnswerLost, isCallLate, isAnswerLate] = [0, 1, 2, 3].map(
      (it) => it === mishap,
    );

    return new Promise((resolve, reject) => {
      const fail = (): void =>
        void runtime.after(this.#hopMs(), isolate, () => reject(new Error("The call was lost")));
      if (isCallLost || !callee.process.isAlive) return fail();
      const unwatch = callee.process.onDeath(fail);
      const serve = async (): Promise<void> => {
        const result = await callee.methods()[name]?.(...values);
        unwatch();
        if (name === "acquire")
          this.decidedAtMs.set((values[0] as { requestId: string }).requestId, runtime.clock.nowMs);
        const [answer, dispose] = this.#pack(isolate, callee.process, result);
        if (isAnswerLost || !isolate.isAlive) dispose();
        if (isAnswerLost) fail();
        else runtime.after(this.#hopMs(isAnswerLate), isolate, () => resolve(answer));
      };
      // An exception in the object is a fault of its own, and ends the simulation.
      runtime.after(this.#hopMs(isCallLate), callee.process, () => void serve());
    });
  }

  /** Copies an answer, but for its permit, which is disposed of when the isolate says so or dies. */
  #pack(isolate: Process, process: Process, result: unknown): [unknown, dispose: () => void] {
    const { permit, ...rest } = Object(result) as { permit?: unknown };
    const target = isRpcTarget(result) ? result : permit;
    if (!isRpcTarget(target)) return [structuredClone(result), () => {}];
    const dispose = (): void => {
      unwatch();
      this.#runtime.after(this.#hopMs(), process, () => target[Symbol.dispose]?.());
    };
    const unwatch = isolate.onDeath(dispose);
    const stub = this.#stub(isolate, () => ({ process, methods: () => target }), dispose);
    if (target === result) return [stub, dispose];
    return [{ ...structuredClone(rest), permit: stub, [Symbol.dispose]: dispose }, dispose];
  }

  #hopMs(isHeldUp = false): number {
    const [min, max] = isHeldUp ? HELD_UP_MS : HOP_MS;
    return this.#runtime.between(min, max);
  }
}
