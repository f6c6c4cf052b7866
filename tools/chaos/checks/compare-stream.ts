import type { StreamComparison } from "../record.ts";
import type { ScriptedEvent } from "../upstream/script.ts";

/** How each format ends an event, and the heartbeats that may stand before one. */
const FORMATS = {
  sse: { end: /(?<=\n\n)/, heartbeats: /^(?:: ping\n)+/, isWhole: /\n\n$/ },
  ndjson: { end: /(?<=\n)/, heartbeats: /^ +/, isWhole: /\n$/ },
};
const GATEWAY_ERROR = /"code":"(\w+)".*"request_id"/;
const NOTICE = /"type":"system\.(?:overloaded|recovered)"/;

const quoted = (text: string): string => JSON.stringify(text.slice(0, 120));

/** Follows the events that arrive through those that were sent. */
class Follower {
  losslessEvents = 0;
  largestProgressBytes = 0;
  readonly #sent: readonly ScriptedEvent[];
  readonly #lossless: ScriptedEvent[];
  readonly #latestProgress = new Map<string, number>();

  constructor(sent: readonly ScriptedEvent[]) {
    this.#sent = sent;
    this.#lossless = sent.filter(({ key, isWithheld }) => key === undefined && !isWithheld);
  }

  get isComplete(): boolean {
    return this.losslessEvents === this.#lossless.length;
  }

  /** Returns what is wrong with the event, if anything. */
  take(text: string): string | undefined {
    const due = this.#lossless[this.losslessEvents];
    if (text === due?.text) {
      this.losslessEvents++;
      return due.ends === undefined ? undefined : this.#end(due.ends);
    }
    const at = this.#sent.findIndex((event) => event.key !== undefined && event.text === text);
    const key = this.#sent[at]?.key;
    if (key === undefined) return `${quoted(text)} came in place of ${quoted(due?.text ?? "")}`;
    if (at <= (this.#latestProgress.get(key) ?? -1)) return `stale progress came: ${quoted(text)}`;
    this.#latestProgress.set(key, at);
    this.largestProgressBytes = Math.max(this.largestProgressBytes, text.length);
    return undefined;
  }

  #end(key: string): string | undefined {
    const last = this.#sent.findLastIndex((event) => event.key === key && !event.isWithheld);
    const latest = this.#latestProgress.get(key) ?? -1;
    this.#latestProgress.set(key, Infinity);
    return latest < last ? `the key ${key} ended without its latest progress` : undefined;
  }
}

/** `received` has one character for each byte. Unless `isWhole`, the connection broke or was left. */
export function compareStream(
  sent: readonly ScriptedEvent[],
  received: string,
  format: keyof typeof FORMATS,
  isWhole: boolean,
): StreamComparison {
  const { end, heartbeats, isWhole: wholeEvent } = FORMATS[format];
  const blocks = received.split(end).map((block) => block.replace(heartbeats, ""));
  const stump = wholeEvent.test(blocks.at(-1) ?? "") ? "" : blocks.pop();
  const errorCode = GATEWAY_ERROR.exec(blocks.at(-1) ?? "")?.[1];
  const events = errorCode === undefined ? blocks : blocks.slice(0, -1);

  const follower = new Follower(sent);
  let flaw = isWhole && stump ? `a part of an event came: ${quoted(stump)}` : undefined;
  for (const text of events) if (!NOTICE.test(text)) flaw ??= follower.take(text);
  return {
    flaw,
    errorCode,
    isComplete: follower.isComplete,
    losslessEvents: follower.losslessEvents,
    largestProgressBytes: follower.largestProgressBytes,
    largestEventBytes: events.reduce((largest, { length }) => Math.max(largest, length), 0),
  };
}
