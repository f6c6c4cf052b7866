import type { Context } from "hono";

/** Answers with the request as it arrived, which shows what the gateway added and removed. */
export async function echo(c: Context): Promise<Response> {
  const { method, path } = c.req;
  const seen = { method, path, query: c.req.query(), headers: c.req.header() };
  const json = JSON.stringify({ ...seen, body: await c.req.text() }, null, 2);
  return c.body(`${json}\n`, 200, { "content-type": "application/json" });
}
