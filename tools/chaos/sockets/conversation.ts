// What each end of a WebSocket says. It follows from the call alone, so the other can tell what was sent.
import { Dice } from "../dice.ts";
import { MESSAGE_BYTES_MAX } from "../policy.ts";
import type { Call, Side } from "../record.ts";
import { FLOOD_BYTES } from "../upstream/script.ts";

export interface Message {
  readonly bytes: Buffer;
  readonly isBinary: boolean;
}

/** Codes that only an application sends, and that tell the two ends apart. */
export const CLOSE_CODES: Readonly<Record<Side, number>> = { client: 4001, upstream: 4002 };

export const otherSide = (side: Side): Side => (side === "client" ? "upstream" : "client");

const diceOf = ({ seed }: Call, side: Side, at: number): Dice =>
  new Dice(seed + 1000 * at + CLOSE_CODES[side]);

export function countMessages(call: Call, side: Side): number {
  if (call[side] === "flood") return Math.ceil(FLOOD_BYTES / MESSAGE_BYTES_MAX);
  return diceOf(call, side, -1).between(1, 20);
}

function sizeOf(call: Call, side: Side, at: number, dice: Dice): number {
  const manner = call[side];
  if (manner === "flood") return MESSAGE_BYTES_MAX;
  const isOversize = manner === "oversize" || manner === "huge event";
  if (isOversize && at === countMessages(call, side) - 1) return MESSAGE_BYTES_MAX + 1;
  return dice.chance(0.1) ? dice.pick([0, MESSAGE_BYTES_MAX]) : dice.between(50, 300);
}

/** Text has fewer characters than bytes, and a binary message is not valid as text. */
export function messageOf(call: Call, side: Side, at: number): Message {
  const dice = diceOf(call, side, at);
  const isBinary = dice.chance(0.5);
  const bytes = Buffer.alloc(sizeOf(call, side, at, dice), isBinary ? 0xff : "x");
  bytes.write(`${call.id}.${side}.${at} ґанок 水`);
  return { bytes, isBinary };
}

/** Who closes once all is said. Nobody does where that is the gateway's duty. */
export function closerOf({ client, upstream, seed }: Call): Side | undefined {
  if (upstream === "endless" || upstream === "flood" || client === "flood") return undefined;
  return seed % 2 === 0 ? "client" : "upstream";
}
