import type { JSX } from "preact";
import { useClient } from "../api/client.ts";
import { member } from "../api/paths.ts";
import type { Limit } from "../api/types.ts";
import { ConfirmButton } from "../ui/confirm-button.tsx";
import { describeWhose, type Count } from "./counts.ts";
import { subjectOf } from "./describe.ts";

interface Props {
  limit: Limit;
  base: string;
  /** The one count to reset. Without it, all are. */
  count?: Count;
}

export function ResetButton({ limit, base, count }: Props): JSX.Element {
  const client = useClient();
  const { name, source, per } = limit;
  const isAll = !count && !per.includes("tenant");
  const subject = subjectOf(limit) + (count ? ` for ${describeWhose(count)}` : "");
  const extent = isAll ? `every ${per.join(" and ")}` : count ? "this count alone" : "it";
  const reset = (): Promise<string> =>
    client
      .write("POST", `${member(`${base}/limits`, name)}/reset`, { source, count: count?.id })
      .then(() => `The ${subject} is reset.`);
  return (
    <ConfirmButton
      verb={isAll ? "Reset all" : "Reset"}
      subject={isAll ? `counts of ${subject}` : subject}
      consequence={`What ${extent} has spent is forgotten, with any debt. Calls in flight keep what they hold.`}
      onConfirm={reset}
    />
  );
}
