import { createServer } from "node:net";
import { listenOnLoopback } from "../../scripts/lib/loopback.ts";
import { MessageReader } from "./message-reader.ts";

export const UPSTREAM_BODY = '{"ok":true}';

const ANSWER = Buffer.from(
  `HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: ${UPSTREAM_BODY.length}\r\n\r\n${UPSTREAM_BODY}`,
);

export interface PlainUpstream {
  readonly url: string;
  /** How many requests have arrived so far. */
  seen(): number;
}

const BAD_REQUEST = "HTTP/1.1 400 Bad Request\r\ncontent-length: 0\r\n\r\n";

/** The cheapest upstream there is, so that the figures are the gateway's. A POST must bring its JSON. */
export async function startPlainUpstream(): Promise<PlainUpstream> {
  let seen = 0;
  const server = createServer({ noDelay: true }, (socket) => {
    let [isPost, body] = [false, ""];
    const reader = new MessageReader({
      onHead: (head) => void ([isPost, body] = [head.startsWith("POST"), ""]),
      onBody: (piece) => void (body += piece),
      onEnd() {
        seen++;
        socket.write(isPost && !/^{.*}$/.test(body) ? BAD_REQUEST : ANSWER);
      },
    });
    socket.on("error", () => socket.destroy());
    socket.on("data", (bytes) => reader.push(bytes.toString("latin1")));
  });
  return { url: await listenOnLoopback(server, 0), seen: () => seen };
}
