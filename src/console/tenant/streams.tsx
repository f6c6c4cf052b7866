import type { JSX } from "preact";
import { useClient } from "../api/client.ts";
import { member } from "../api/paths.ts";
import type { Stream } from "../api/types.ts";
import { formatBytes, formatDuration, formatNumber, NOTHING } from "../format.ts";
import { LIVE_MS } from "../hooks/use-poll.ts";
import { Badge } from "../ui/badge.tsx";
import { Card } from "../ui/card.tsx";
import { ConfirmButton } from "../ui/confirm-button.tsx";
import { PagedTable } from "../ui/paged-table.tsx";
import type { Column } from "../ui/table.tsx";
import { shortId } from "./jobs.tsx";
import type { Scope } from "./scope.ts";

function bufferUse({ buffered_bytes: used = 0, buffer_bytes: size }: Stream): string {
  return size ? `${formatBytes(used)} of ${formatBytes(size)}` : NOTHING;
}

function CloseStream({ stream, path }: { stream: Stream; path: string }): JSX.Element {
  const client = useClient();
  const subject = `stream on ${stream.route}`;
  const job = stream.job_id && `job ${shortId(stream)}`;
  async function close(): Promise<string> {
    if (!(await client.remove(path))) throw new Error(`The ${subject} had already ended.`);
    return `The ${subject} is closed${job ? `, which cancels ${job}` : ""}.`;
  }
  return (
    <ConfirmButton
      verb="Close"
      subject={subject}
      consequence={
        job
          ? `This is the answer to ${job}. Closing it cancels the job, which does not run again.`
          : "The stream ends with an error. Its client may connect again."
      }
      onConfirm={close}
    />
  );
}

export function Streams({ base }: Scope): JSX.Element {
  const path = `${base}/streams`;
  const columns: Column<Stream>[] = [
    { title: "Route", cell: ({ route }) => <span class="name">{route}</span> },
    {
      title: "Kind",
      cell: ({ kind, job_id }) =>
        job_id ? <Badge tone="accent">job {shortId({ id: job_id })}</Badge> : <Badge>{kind}</Badge>,
    },
    { title: "User", cell: ({ user }) => user || NOTHING },
    { title: "Age", kind: "number", cell: (it) => formatDuration(it.age_ms) },
    { title: "Events in", kind: "number", cell: (it) => formatNumber(it.events_in ?? 0) },
    { title: "Events out", kind: "number", cell: (it) => formatNumber(it.events_out ?? 0) },
    { title: "Buffer", kind: "number", cell: bufferUse },
    {
      title: "Actions",
      kind: "actions",
      cell: (stream) => <CloseStream stream={stream} path={member(path, stream.id)} />,
    },
  ];
  return (
    <Card title="Open streams" note="Fewer events go out than come in where progress is conflated.">
      <PagedTable
        path={path}
        list="streams"
        everyMs={LIVE_MS}
        columns={columns}
        empty="No stream is open."
      />
    </Card>
  );
}
