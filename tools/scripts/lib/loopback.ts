import { once } from "node:events";
import { createServer, type AddressInfo, type Server } from "node:net";

export const LOOPBACK = "127.0.0.1";

/** Returns the server's address once it listens. Port 0 picks a free one. */
export async function listenOnLoopback(server: Server, port: number): Promise<string> {
  await once(server.listen(port, LOOPBACK), "listening");
  return `http://${LOOPBACK}:${(server.address() as AddressInfo).port}`;
}

export async function isPortFree(port: number): Promise<boolean> {
  const probe = createServer();
  try {
    await listenOnLoopback(probe, port);
  } catch {
    return false;
  }
  await once(probe.close(), "close");
  return true;
}
