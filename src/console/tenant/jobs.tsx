import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { useClient, type Client } from "../api/client.ts";
import { member, withQuery } from "../api/paths.ts";
import type { Job } from "../api/types.ts";
import { NOTHING } from "../format.ts";
import { Badge, type Tone } from "../ui/badge.tsx";
import { Card } from "../ui/card.tsx";
import { ConfirmButton } from "../ui/confirm-button.tsx";
import { PagedTable } from "../ui/paged-table.tsx";
import { Picker } from "../ui/picker.tsx";
import type { Column } from "../ui/table.tsx";
import { Time } from "../ui/time.tsx";
import type { Scope } from "./scope.ts";

const TONES: Record<Job["status"], Tone> = {
  pending: "plain",
  running: "accent",
  completed: "good",
  failed: "bad",
  canceled: "plain",
  expired: "warn",
  dead: "bad",
};
const FILTERS = {
  "": "Any status",
  ...Object.fromEntries(Object.keys(TONES).map((status) => [status, status])),
};

export const shortId = ({ id }: { id: string }): string => id.slice(0, 8);

function detailOf({ status, progress, last_error }: Job): string {
  if (status === "running" && progress) {
    const { percent, stage = "" } = progress;
    return percent === undefined ? stage : `${Math.round(percent)}% ${stage}`;
  }
  return (status !== "completed" && last_error?.message) || NOTHING;
}

/** The gateway answers with the job as it now is, which may have ended by itself. */
async function cancel(client: Client, path: string): Promise<string> {
  const job = (await (await client.write("DELETE", path)).json()) as Job;
  if (job.status === "canceled") return `Job ${shortId(job)} is canceled.`;
  throw new Error(`Nothing was canceled: job ${shortId(job)} had already ended as ${job.status}.`);
}

function JobAction({ job, path }: { job: Job; path: string }): JSX.Element | null {
  const client = useClient();
  const subject = `job ${shortId(job)}`;
  if (job.status === "dead") {
    return (
      <ConfirmButton
        verb="Retry"
        subject={subject}
        consequence="The job runs again, with fresh attempts and a fresh deadline."
        isDestructive={false}
        onConfirm={() =>
          client.write("POST", `${path}/retry`).then(() => `Job ${shortId(job)} will run again.`)
        }
      />
    );
  }
  if (job.status !== "pending" && job.status !== "running") return null;
  return (
    <ConfirmButton
      verb="Cancel"
      subject={subject}
      consequence="A running call is aborted. What the upstream has done stays done."
      onConfirm={() => cancel(client, path)}
    />
  );
}

export function Jobs({ base, summary }: Scope): JSX.Element {
  const [status, setStatus] = useState<string>("");
  const path = `${base}/jobs`;
  const columns: Column<Job>[] = [
    { title: "Job", cell: (job) => <code title={job.id}>{shortId(job)}</code> },
    { title: "Status", cell: (job) => <Badge tone={TONES[job.status]}>{job.status}</Badge> },
    { title: "Route", cell: ({ route }) => route },
    { title: "User", cell: ({ user }) => user || NOTHING },
    { title: "Submitted", cell: (job) => <Time iso={job.created_at} /> },
    { title: "Attempts", kind: "number", cell: ({ attempts }) => attempts },
    { title: "Detail", kind: "wide", cell: detailOf },
    {
      title: "Actions",
      kind: "actions",
      cell: (job) => <JobAction job={job} path={member(path, job.id)} />,
    },
  ];
  return (
    <Card
      title={summary.manager ? "Jobs" : "Your jobs"}
      note="Newest first."
      controls={
        <Picker<string> label="Status" value={status} options={FILTERS} onPick={setStatus} />
      }
    >
      <PagedTable
        path={withQuery(path, { status })}
        list="jobs"
        columns={columns}
        empty={
          status
            ? `No job is ${status}.`
            : "No jobs. A request with Prefer: respond-async makes one."
        }
      />
    </Card>
  );
}
