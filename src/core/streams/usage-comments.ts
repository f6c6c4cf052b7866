import { toText } from "../../lib/util/bytes.ts";
import { mergeObservedUsage, type ObservedUsage } from "../cost/observed-usage.ts";
import { readUsageReport, USAGE_COMMENT } from "../cost/usage-report.ts";
import { readEvent, withoutLines, type StreamEvent } from "./event.ts";

/** Takes an upstream's usage comments, which are for the gateway alone, out of its stream. */
export class UsageComments {
  observed: ObservedUsage = {};
  #isAfterComment = false;

  /** Reads a line between events, and returns whether it is to be left out. */
  takeFiller(bytes: Uint8Array): boolean {
    const line = toText(bytes).trimEnd();
    // The blank line that closes a usage comment goes with it.
    const isClosing = line === "" && this.#isAfterComment;
    this.#isAfterComment = this.#takeLine(line);
    return isClosing || this.#isAfterComment;
  }

  strip(event: StreamEvent): StreamEvent {
    this.#isAfterComment = false;
    if (!event.hasComment) return event;
    const kept = withoutLines(event.bytes, (line) => this.#takeLine(line));
    return readEvent(kept, "sse");
  }

  #takeLine(line: string): boolean {
    const match = USAGE_COMMENT.exec(line);
    if (match) this.observed = mergeObservedUsage(this.observed, readUsageReport(match[1] ?? ""));
    return match !== null;
  }
}
