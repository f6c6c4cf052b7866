import {
  BODY_BYTES_MAX,
  EVENT_BYTES_MAX,
  isChat,
  ISOLATES,
  MESSAGE_BYTES_MAX,
  PROGRESS_BYTES_MAX,
  QUEUE_MAX,
} from "../policy.ts";
import type { Call, RunRecord } from "../record.ts";
import { FLOOD_BYTES } from "../upstream/script.ts";
import { describeCall, sumOf, type Findings } from "./findings.ts";

/** The stream's own buffer is small beside those of the four sockets on its way. */
const READ_AHEAD_BYTES_MAX = FLOOD_BYTES / 2;
const ISOLATE_BYTES_MAX = 128_000_000;
/** Between the middle third of a soak and its last. The first is for caches and compiled code to fill. */
const HEAP_GROWTH_BYTES_MAX = 1024 * 1024;

function checkCall(call: Call, findings: Findings): void {
  const within = (check: string, bytes: number, bytesMax: number): void =>
    findings.measure(check, bytes, bytesMax, () => `${describeCall(call)}: ${bytes} bytes`);

  findings.expect("Every call ends", call.ending !== "overdue", () => describeCall(call));
  if (call.client === "oversize" && call.route !== "socket") {
    const passedBytes = Math.max(0, ...call.visits.map(({ bodyBytes }) => bodyBytes));
    within("The upstream gets `max_body` at most", passedBytes, BODY_BYTES_MAX);
    findings.expect("A larger body is refused", (call.status ?? 413) >= 400, () =>
      describeCall(call),
    );
  }
  if (call.stream) {
    // A model's large event passes in pieces.
    if (!isChat(call.route))
      within("No event above `max_event`", call.stream.largestEventBytes, EVENT_BYTES_MAX);
    within(
      "No progress above `max_progress`",
      call.stream.largestProgressBytes,
      PROGRESS_BYTES_MAX,
    );
  }
  const [visit] = call.visits;
  if (call.stall && visit && !call.socket)
    within("A paused client stops a flood", visit.writtenBytes, READ_AHEAD_BYTES_MAX);
  for (const [side, end] of [
    ["client", call.socket],
    ["upstream", visit?.socket],
  ] as const) {
    if (!end) continue;
    within("No message above `max_message`", end.largestMessageBytes, MESSAGE_BYTES_MAX);
    if (call[side] === "flood")
      within(`A socket that the ${side} floods is closed`, end.sentBytes, READ_AHEAD_BYTES_MAX);
  }
}

function checkHeap(isolate: string, liveBytes: readonly number[], findings: Findings): void {
  for (const bytes of liveBytes)
    findings.measure("The heap fits an isolate", bytes, ISOLATE_BYTES_MAX, () => `${bytes} bytes`);
  const third = Math.floor(liveBytes.length / 3);
  const [middle, last] = [liveBytes.slice(-2 * third, -third), liveBytes.slice(-third)];
  const growthBytes = (sumOf(last, Number) - sumOf(middle, Number)) / third;
  findings.expect("The heap is flat", third > 0 && growthBytes <= HEAP_GROWTH_BYTES_MAX, () =>
    third > 0
      ? `That of ${isolate} grew by ${Math.round(growthBytes)} bytes`
      : "The soak had too few rests to tell",
  );
}

export function checkBounds(record: RunRecord, findings: Findings): void {
  for (const call of record.calls) checkCall(call, findings);
  for (const length of record.queueLengths)
    findings.measure("A queue keeps to its length", length, QUEUE_MAX, () => `${length} waited`);
  if (record.liveBytes.length === 0) return;
  for (const isolate of ISOLATES)
    checkHeap(
      isolate,
      record.liveBytes.map((bytes) => bytes[isolate]),
      findings,
    );
}
