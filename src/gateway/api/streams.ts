import * as z from "zod/mini";
import { time, toTime } from "../../lib/util/time.ts";
import type { StreamState } from "../../state/tenant/open-streams.ts";
import { json, noContent, tenantEndpoint, type Endpoint } from "./endpoint.ts";
import { rejection } from "./fields.ts";
import { numericCursor, page, pageSize } from "./paging.ts";

export const streamView = z.lazy(() =>
  z.object({
    id: z.string(),
    kind: z.enum(["sse", "ndjson", "websocket"]),
    route: z.string(),
    user: z.optional(z.string()),
    key: z.optional(z.string()),
    job_id: z.optional(z.string()),
    opened_at: time,
    age_ms: z.int(),
    events_in: z.optional(z.int()),
    events_out: z.optional(z.int()),
    buffered_bytes: z.optional(z.int()),
    buffer_bytes: z.optional(z.int()),
  }),
);

function viewStream(state: StreamState): z.infer<typeof streamView> {
  const { id, kind, route, user, key } = state;
  return {
    id,
    kind,
    route,
    user,
    key,
    job_id: state.isJob ? id : undefined,
    opened_at: toTime(state.openedAtMs),
    age_ms: state.ageMs,
    events_in: state.eventsIn,
    events_out: state.eventsOut,
    buffered_bytes: state.bufferedBytes,
    buffer_bytes: state.bufferBytes,
  };
}

export const streamEndpoints = (): Endpoint[] => [
  tenantEndpoint({
    method: "GET",
    path: "/v1/streams",
    access: "manager",
    summary: "The open streams and WebSockets, oldest first",
    query: z.object({ limit: pageSize, cursor: numericCursor }),
    replies: {
      200: z.object({ streams: z.array(streamView), next_cursor: z.optional(z.string()) }),
    },
    async handle({ query: { limit, cursor = 0 }, admin }) {
      const found = await admin.listStreams(limit + 1, cursor);
      const { items, next_cursor } = page(found, limit, ({ sequence }) => sequence);
      return json({ streams: items.map(viewStream), next_cursor });
    },
  }),
  tenantEndpoint({
    method: "DELETE",
    path: "/v1/streams/{id}",
    access: "manager",
    summary: "End a stream, with an error that says so. A job whose answer it is gets canceled",
    replies: { 204: [] },
    async handle({ params: { id = "" }, admin }) {
      const rejected = await admin.closeStream(id);
      return rejected ? rejection(rejected) : noContent();
    },
  }),
];
