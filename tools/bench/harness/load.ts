import type { Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { openConnection, requestText, statusOf, type Call } from "./client.ts";
import { UPSTREAM_BODY, type PlainUpstream } from "./upstream.ts";

/** What every answer must be. */
export interface Expected {
  readonly status: number;
  readonly header: RegExp;
  readonly body: RegExp;
}

const PROXIED = { status: 200, body: new RegExp(`^\\${UPSTREAM_BODY}$`) };

export const ANSWERS = {
  proxied: { ...PROXIED, header: /^content-type: application\/json/im },
  admitted: { ...PROXIED, header: /^ratelimit-policy: /im },
  refused: { status: 429, header: /^retry-after: \d/im, body: /"rate_limited"|^Too many requests/ },
} satisfies Record<string, Expected>;

export interface Traffic {
  readonly url: string;
  readonly nextCall: () => Call;
  readonly expected: Expected;
  /** A second answer that is right too. */
  readonly orElse?: Expected;
  readonly upstream: PlainUpstream;
}

export interface Load {
  readonly connections: number;
  readonly seconds: number;
  /** An even pace over all connections. Without it, each sends as soon as it has its answer. */
  readonly perSecond?: number;
}

export interface Driven {
  /** All requests, with the untimed first one of each connection. */
  readonly answered: number;
  /** Those of them that the upstream answered. */
  readonly admitted: number;
  readonly latenciesMs: number[];
  readonly elapsedMs: number;
}

/** Under a flood, workerd can leave a connection unread until it takes it for idle and closes it. */
const STARVED_MS_MIN = 4000;

/** One connection, which sends its next request when the last has been answered. */
class Caller {
  admitted = 0;
  readonly #traffic: Traffic;
  readonly #url: URL;
  #socket: Socket;
  #sentAtMs = Infinity;
  #head = "";
  #body = "";
  #onAnswer = (): void => {};
  #onFailure = (_error: Error): void => {};

  constructor(traffic: Traffic) {
    this.#traffic = traffic;
    this.#url = new URL(traffic.url);
    this.#socket = this.#connect();
  }

  ask(): Promise<void> {
    return new Promise((resolve, reject) => {
      [this.#onAnswer, this.#onFailure] = [resolve, reject];
      this.#send();
    });
  }

  /** Sends a request every `gapMs`, or later if the last is unanswered. Resolves with their times. */
  async askBetween(startMs: number, endMs: number, gapMs: number): Promise<number[]> {
    const latenciesMs: number[] = [];
    for (let dueMs = startMs; Math.max(dueMs, performance.now()) < endMs; dueMs += gapMs) {
      if (dueMs > performance.now()) await sleep(dueMs - performance.now());
      const sentAtMs = performance.now();
      await this.ask();
      latenciesMs.push(performance.now() - sentAtMs);
    }
    this.#socket.destroy();
    return latenciesMs;
  }

  #connect(): Socket {
    return openConnection(this.#url, {
      onHead: (head) => void ([this.#head, this.#body] = [head, ""]),
      onBody: (piece) => void (this.#body += piece),
      onEnd: () => this.#check(),
      onClose: () => this.#resendIfStarved(),
    });
  }

  #send(): void {
    this.#sentAtMs = performance.now();
    this.#socket.write(requestText(this.#url, this.#traffic.nextCall()));
  }

  #resendIfStarved(): void {
    if (performance.now() - this.#sentAtMs < STARVED_MS_MIN)
      return this.#onFailure(
        this.#socket.errored ?? new Error("A connection closed before its answer"),
      );
    this.#socket = this.#connect();
    this.#send();
  }

  #check(): void {
    this.#sentAtMs = Infinity;
    const status = statusOf(this.#head);
    if (status === PROXIED.status) this.admitted++;
    const { expected, orElse } = this.#traffic;
    const due = status === orElse?.status ? orElse : expected;
    if (status === due.status && due.header.test(this.#head) && due.body.test(this.#body))
      this.#onAnswer();
    else this.#onFailure(new Error(`A wrong answer:\n${this.#head}\n\n${this.#body}`));
  }
}

/** Throws unless every answer was the expected one, and the upstream saw just the admitted requests. */
export async function drive(traffic: Traffic, load: Load): Promise<Driven> {
  const { connections, seconds, perSecond = Infinity } = load;
  const seenBefore = traffic.upstream.seen();
  const callers = Array.from({ length: connections }, () => new Caller(traffic));
  // A busy workerd is slow to accept connections, and the p99 would show nothing else.
  await Promise.all(callers.map((caller) => caller.ask()));

  const startMs = performance.now();
  const [endMs, gapMs] = [startMs + seconds * 1000, 1000 / perSecond];
  const perCaller = await Promise.all(
    callers.map((caller, at) =>
      caller.askBetween(startMs + at * gapMs, endMs, connections * gapMs),
    ),
  );
  const elapsedMs = performance.now() - startMs;

  const latenciesMs = perCaller.flat();
  const answered = connections + latenciesMs.length;
  const forwarded = traffic.upstream.seen() - seenBefore;
  const admitted = callers.reduce((sum, caller) => sum + caller.admitted, 0);
  if (forwarded !== admitted)
    throw new Error(`The upstream saw ${forwarded} requests, and not ${admitted}`);
  return { answered, admitted, latenciesMs, elapsedMs };
}

export function sendOne(traffic: Traffic): Promise<Driven> {
  return drive(traffic, { connections: 1, seconds: 0 });
}
