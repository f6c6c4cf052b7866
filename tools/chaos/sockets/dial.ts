import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { WebSocket } from "ws";
import { Dice } from "../dice.ts";
import { OVERDUE_MS } from "../patience.ts";
import type { Call } from "../record.ts";
import { headersOf, noteBody, noteHead, type Line } from "../traffic/wire.ts";
import { Peer } from "./peer.ts";

const ABNORMAL = 1006;

/** Opens a WebSocket, talks in the client's manner, and notes on the call what came back. */
export async function dial(call: Call, { url, token, stayPaused }: Line): Promise<void> {
  const dice = new Dice(call.seed + 2);
  const { hostname, port } = new URL(url);
  const timers: NodeJS.Timeout[] = [];
  call.sentAtMs = Date.now();
  const connection = connect(Number(port), hostname).setNoDelay();
  const socket = new WebSocket(`${url}/socket/talk`, {
    headers: headersOf(call, token),
    createConnection: () => connection,
    perMessageDeflate: false,
  });
  const peer = new Peer(call, "client", socket, connection);

  call.ending = await new Promise((end) => {
    timers.push(setTimeout(end, OVERDUE_MS, "overdue"));
    // Most of these leave during the handshake.
    if (call.client === "reset" && dice.chance(0.4))
      timers.push(setTimeout(() => peer.vanish(), dice.between(1, 40)));
    socket.on("error", ({ message }) => !call.ending && (call.connectionError = message));
    socket.on("upgrade", (incoming) => noteHead(call, incoming));
    socket.on("open", () => {
      call.socket = peer.seen;
      void peer.talk(stayPaused);
    });
    socket.on("unexpected-response", (_request, incoming) => {
      noteHead(call, incoming);
      text(incoming).then(
        (body) => {
          noteBody(call, body);
          end("whole");
        },
        () => end("broken"),
      );
    });
    socket.on("close", (code) => {
      if (peer.seen.act === "vanish") end("left");
      else end(code === ABNORMAL ? "broken" : "whole");
    });
  });
  call.endedAtMs = Date.now();
  timers.forEach(clearTimeout);
  connection.destroy();
}
