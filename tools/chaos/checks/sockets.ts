import {
  meetsRevocation,
  objectOf,
  spanOf,
  type Call,
  type RunRecord,
  type Side,
  type SocketEnd,
} from "../record.ts";
import { CLOSE_CODES, otherSide } from "../sockets/conversation.ts";
import { describeCall, type Findings } from "./findings.ts";

/** The codes of docs/streams.md, by their cause. `killed` is a connection that ends with none. */
export const GATEWAY_CLOSES = {
  killed: 1006,
  revoked: 1008,
  oversize: 1009,
  vanish: 1011,
  restarted: 1012,
  flood: 1013,
};

type Ends = Readonly<Record<Side, SocketEnd>>;

/** The codes that what happened to the socket accounts for. */
function deservedCodes(record: RunRecord, call: Call, ends: Ends): number[] {
  const codes = (["client", "upstream"] as const).flatMap((side) => {
    const { act } = ends[side];
    if (act === undefined) return [];
    return act === "close" ? CLOSE_CODES[side] : GATEWAY_CLOSES[act];
  });
  const closedAtMs = Math.max(call.endedAtMs, ends.upstream.closedAtMs ?? 0);
  const faults = record.faultsDuring({ ...spanOf(call), endMs: closedAtMs }, objectOf(call.tenant));
  if (meetsRevocation(call)) codes.push(GATEWAY_CLOSES.revoked);
  for (const { target } of faults) codes.push(GATEWAY_CLOSES[target ? "restarted" : "killed"]);
  return codes;
}

export function checkSocket(record: RunRecord, call: Call, findings: Findings): void {
  const [client, upstream] = [call.socket, call.visits[0]?.socket];
  if (!client || !upstream) return;
  const ends: Ends = { client, upstream };
  const codes = deservedCodes(record, call, ends);
  for (const side of ["client", "upstream"] as const) {
    const { flaw, act, closeCode = 0, receivedMessages } = ends[side];
    const { sentMessages } = ends[otherSide(side)];
    const describe = (): string =>
      `${describeCall(call)}: the ${side} got ${flaw ?? `${receivedMessages} of ${sentMessages} messages, and the code ${closeCode}`}`;
    const isInOrder = !flaw && receivedMessages <= sentMessages;
    findings.expect(`Messages reach the ${side} whole and in order`, isInOrder, describe);
    if (act === "vanish") continue;
    findings.expect("A socket closes with its cause's code", codes.includes(closeCode), describe);
    if (closeCode === CLOSE_CODES[otherSide(side)])
      findings.expect(
        "A close comes after all messages",
        receivedMessages === sentMessages,
        describe,
      );
  }
}
