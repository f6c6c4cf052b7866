import type { IncomingMessage } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { WebSocketServer } from "ws";
import { Dice } from "../dice.ts";
import { lookUntil, OVERDUE_MS } from "../patience.ts";
import type { Call, Visit } from "../record.ts";
import { Peer } from "./peer.ts";

const server = new WebSocketServer({ noServer: true, clientTracking: false });

/** The upstream's answer to an upgrade, in the manner that its call asks for. */
export async function accept(call: Call, visit: Visit, request: IncomingMessage): Promise<void> {
  const { socket: connection } = request;
  connection.on("error", () => {}).once("close", () => (visit.isClosed = true));
  // It would otherwise stay half open.
  connection.once("end", () => connection.end());
  await sleep(new Dice(call.seed + 1).between(0, 40));
  if (visit.manner === "hang") return void connection.resume();
  if (visit.manner === "reset") return void connection.resetAndDestroy();
  if (visit.manner === "429") {
    const head = "HTTP/1.1 429 Slow down\r\ncontent-length: 0\r\nconnection: close\r\n\r\n";
    return void connection.resume().end(head);
  }
  server.handleUpgrade(request, connection, Buffer.alloc(0), (socket) => {
    const peer = new Peer(call, "upstream", socket, connection);
    const hasFloodEnded = (): boolean => call.socket?.isDoneSending ?? call.ending !== undefined;
    visit.socket = peer.seen;
    void peer.talk(() => lookUntil(hasFloodEnded, Boolean, OVERDUE_MS));
  });
}
