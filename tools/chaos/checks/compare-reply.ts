import type { ReplyComparison } from "../record.ts";

/** Both have one character for each byte. The parts are not joined, as a flood's are 64 MiB. */
export function compareReply(sent: readonly string[], received: string): ReplyComparison {
  let at = 0;
  for (const part of sent) {
    const piece = received.slice(at, at + part.length);
    if (piece !== part) return { isUnchanged: part.startsWith(piece), isComplete: false };
    at += part.length;
  }
  return { isUnchanged: at === received.length, isComplete: true };
}
