// Counts what a Worker's objects would be billed for.
// Local workerd runs a Worker and its objects in one isolate, so they share this module.
import { DurableObject, RpcTarget } from "cloudflare:workers";
import { AsyncLocalStorage } from "node:async_hooks";
import { COUNTS_PATH, type Counts } from "../../bench/harness/counts.ts";

type Method = (...values: unknown[]) => unknown;

let counts: Counts = { calls: {}, rows: {}, activeMs: 0 };
/** A cursor's count grows as it is read, and so is taken only when asked for. */
const cursors: [query: string, cursor: { readonly rowsWritten: number }][] = [];
const activities = new Set<Activity>();
const running = new AsyncLocalStorage<Activity>();

function add(byName: Record<string, number>, name: string, count = 1): void {
  if (count > 0) byName[name] = (byName[name] ?? 0) + count;
}

/** One object's billed time, which whatever is pending in it shares. */
class Activity {
  #pending = 0;
  #sinceMs = 0;

  /** Returns what ends it. */
  begin(): () => void {
    this.book();
    this.#pending++;
    let isOver = false;
    return () => {
      this.book();
      if (!isOver) this.#pending--;
      isOver = true;
    };
  }

  book(): void {
    const nowMs = Date.now();
    if (this.#pending > 0) counts.activeMs += nowMs - this.#sinceMs;
    this.#sinceMs = nowMs;
  }
}

/** Has `around` called in place of a method, with the original bound to its object. */
function intercept(
  owner: object,
  name: PropertyKey,
  around: (original: Method, ...values: unknown[]) => unknown,
): void {
  const original = (Reflect.get(owner, name) as Method).bind(owner);
  Reflect.set(owner, name, (...values: unknown[]) => around(original, ...values));
}

function countRows(storage: DurableObjectStorage): void {
  intercept(storage.sql, "exec", (exec, query, ...values) => {
    const cursor = exec(query, ...values) as SqlStorageCursor<never>;
    cursors.push([String(query), cursor]);
    return cursor;
  });
  const writes: [object, string[], string][] = [
    [storage, ["put", "delete"], "kv"],
    [storage.kv, ["put", "delete"], "kv"],
    [storage, ["setAlarm", "deleteAlarm"], "alarm"],
  ];
  for (const [owner, methods, kind] of writes) {
    for (const method of methods) {
      intercept(owner, method, (write, ...values) => {
        add(counts.rows, kind);
        return write(...values);
      });
    }
  }
}

function watchTimers(): void {
  const ends = new Map<unknown, () => void>();
  const end = (timer: unknown): void => {
    ends.get(timer)?.();
    ends.delete(timer);
  };
  intercept(globalThis, "setTimeout", (set, callback, delayMs) => {
    const timer = set(() => (end(timer), (callback as Method)()), delayMs);
    const activity = running.getStore();
    if (activity) ends.set(timer, activity.begin());
    return timer;
  });
  intercept(globalThis, "clearTimeout", (clear, timer) => (end(timer), clear(timer)));
}

function watchStubs(answer: unknown, activity: Activity): void {
  for (const stub of Object.values(answer ?? {})) {
    if (!(stub instanceof RpcTarget && Symbol.dispose in stub)) continue;
    const end = activity.begin();
    intercept(stub, Symbol.dispose, (dispose) => (end(), dispose()));
  }
}

function methodsOf(prototype: object): string[] {
  if (prototype === DurableObject.prototype) return [];
  const own = Object.getOwnPropertyNames(prototype).filter((name) => name !== "constructor");
  return [...own, ...methodsOf(Object.getPrototypeOf(prototype) as object)];
}

/**
 * The same object class, with its calls, rows and active time counted. The variable
 * `OBJECT_DELAY_MS` stands in for the network: each call takes that much longer, half of it each way.
 */
export function counted<Env>(
  title: string,
  Plain: new (ctx: DurableObjectState, env: Env) => object,
): new (ctx: DurableObjectState, env: Env) => object {
  class Counted extends Plain {
    readonly activity = new Activity();
    readonly oneWayMs: number;

    constructor(ctx: DurableObjectState, env: Env) {
      countRows(ctx.storage);
      super(ctx, env);
      activities.add(this.activity);
      this.oneWayMs = Number(Reflect.get(env as object, "OBJECT_DELAY_MS") ?? 0) / 2;
    }
  }

  for (const name of methodsOf(Plain.prototype as object)) {
    const method = Reflect.get(Plain.prototype as object, name) as Method;
    async function receive(object: Counted, values: unknown[]): Promise<unknown> {
      add(counts.calls, `${title}.${name}`);
      const end = object.activity.begin();
      try {
        const answer = await running.run(object.activity, () => method.apply(object, values));
        watchStubs(answer, object.activity);
        return answer;
      } finally {
        end();
      }
    }
    async function receiveFromAfar(object: Counted, values: unknown[]): Promise<unknown> {
      await scheduler.wait(object.oneWayMs);
      return receive(object, values).finally(() => scheduler.wait(object.oneWayMs));
    }
    Reflect.set(Counted.prototype, name, function (this: Counted, ...values: unknown[]) {
      // An object that calls its own method makes no request.
      if (running.getStore() === this.activity) return method.apply(this, values);
      return this.oneWayMs > 0 ? receiveFromAfar(this, values) : receive(this, values);
    });
  }
  return Counted;
}

function takeCounts(): Counts {
  for (const activity of activities) activity.book();
  for (const [query, { rowsWritten }] of cursors.splice(0)) {
    const table = /^\s*CREATE/.test(query)
      ? "schema"
      : /(?:INTO|UPDATE|FROM) (\w+)/.exec(query)?.[1];
    add(counts.rows, table ?? "other", rowsWritten);
  }
  const taken = counts;
  counts = { calls: {}, rows: {}, activeMs: 0 };
  return taken;
}

/** The same Worker, which also answers `COUNTS_PATH`. */
export function withCounts<Env>(worker: {
  fetch(request: Request, env: Env, ctx: ExecutionContext): Response | Promise<Response>;
}): ExportedHandler<Env> {
  watchTimers();
  return {
    fetch: (request, env, ctx) =>
      request.url.endsWith(COUNTS_PATH)
        ? Response.json(takeCounts())
        : worker.fetch(request, env, ctx),
  };
}
