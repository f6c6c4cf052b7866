import { createServer } from "node:net";
import { listenOnLoopback } from "../../scripts/lib/loopback.ts";

export const UPSTREAM_BODY = '{"ok":true}';

const ANSWER = Buffer.from(
  `HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: ${UPSTREAM_BODY.length}\r\n\r\n${UPSTREAM_BODY}`,
);

export interface PlainUpstream {
  readonly url: string;
  /** How many requests have arrived so far. */
  seen(): number;
}

/** The cheapest upstream there is, so that the figures are the gateway's. It takes GETs only. */
export async function startPlainUpstream(): Promise<PlainUpstream> {
  let seen = 0;
  const server = createServer({ noDelay: true }, (socket) => {
    let head = "";
    socket.on("error", () => socket.destroy());
    socket.on("data", (bytes) => {
      head += bytes.toString("latin1");
      if (!head.endsWith("\r\n\r\n")) return;
      head = "";
      seen++;
      socket.write(ANSWER);
    });
  });
  return { url: await listenOnLoopback(server, 0), seen: () => seen };
}
