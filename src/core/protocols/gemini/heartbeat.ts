import { concat, toBytes, toText } from "../../../lib/util/bytes.ts";

const DATA = "data: ";
/** Blank lines and comments, and the field name if a data line follows them. */
const OPENING = /^(?:[\r\n]|:[ -~]*[\r\n])*(data: ?)?/;
const FINISH = /"finishReason"\s*:\s*"/;
/** How much of either end of a write is read. */
const EDGE_BYTES = 4096;
/**
 * An empty answer, for a data line that was opened in vain. Applications index the first
 * candidate's first part.
 */
const NO_TEXT = '{"candidates":[{"content":{"role":"model","parts":[{"text":""}]}}]}';

/**
 * The heartbeat of a Gemini stream. Google's clients for Python, Go and .NET fail on a comment, and
 * the one for .NET on a blank line between events. All of them skip spaces before an event's JSON.
 * So the first beat writes the next event's `data: ` ahead of time, and further beats add spaces.
 */
export class GeminiHeartbeat {
  #isLineOpen = false;
  #hasFinished = false;
  /**
   * The upstream's line end. The client for Go joins two events if one ends in CRLF and the next in
   * LF.
   */
  #lineEnd = "\n";

  beat(): string {
    if (this.#isLineOpen) return " ";
    // No event is due, and every client takes blank lines behind the last.
    if (this.#hasFinished) return this.#lineEnd.repeat(2);
    this.#isLineOpen = true;
    return DATA;
  }

  resume(events: Uint8Array): Uint8Array {
    const tail = toText(events.subarray(-EDGE_BYTES));
    if (tail.trim() !== "") {
      this.#hasFinished = FINISH.test(tail);
      this.#lineEnd = tail.includes("\r") ? "\r\n" : "\n";
    }
    if (!this.#isLineOpen) return events;

    // The match is ASCII, so its length counts bytes too.
    const [opening = "", field] = OPENING.exec(toText(events.subarray(0, EDGE_BYTES))) ?? [];
    const rest = events.subarray(opening.length);
    if (field === undefined && rest.length === 0) return rest;
    this.#isLineOpen = false;
    return field === undefined ? concat([toBytes(NO_TEXT + this.#lineEnd.repeat(2)), rest]) : rest;
  }

  end(lastWords: string): string {
    const closing = lastWords === "" ? `${NO_TEXT}\n\n` : lastWords.slice(DATA.length);
    return (this.#isLineOpen ? closing : lastWords).replaceAll("\n", this.#lineEnd);
  }
}
