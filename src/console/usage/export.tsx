import type { JSX } from "preact";
import { useClient } from "../api/client.ts";
import { withQuery } from "../api/paths.ts";
import { DialogButton } from "../ui/dialog-button.tsx";
import { Field } from "../ui/field.tsx";
import { Form, type Fields } from "../ui/form.tsx";
import { download, type Format } from "./download.ts";
import { GROUPINGS } from "./groupings.ts";
import { months, namesOf, type Period } from "./periods.ts";

const ALL_MONTHS: Period = { name: "All months", query: { interval: "month", from: "1970-01-01" } };
const ROWS = { "": "Totals only", ...GROUPINGS, "user,model": "By user and model" };
const FORMATS: Record<Format, string> = { csv: "CSV", json: "JSON" };

interface Props {
  /** Of the usage to export. */
  path: string;
  /** Whose it is, unless it is every tenant's. */
  tenant?: string;
}

function ExportForm({ path, tenant }: Props): JSX.Element {
  const client = useClient();
  const periods: Record<string, Period> = { ...months(), all: ALL_MONTHS };
  const choices = [
    ["Month", "month", namesOf(periods)],
    ["Rows", "group_by", ROWS],
    ["Format", "format", FORMATS],
  ] as const;

  function send(fields: Fields): Promise<string> {
    const [month, groupBy] = [fields.text("month"), fields.text("group_by")];
    const name = ["usage", tenant, month, ...groupBy.split(",")].filter(Boolean).join("-");
    const query = { ...periods[month]?.query, group_by: groupBy };
    return download(client, withQuery(path, query), name, fields.text("format") as Format);
  }
  return (
    <Form verb="Download" onSubmit={send}>
      <p>
        Requests, tokens and spend of {tenant ?? "every tenant"}, by calendar month in UTC. Money
        has every digit.
      </p>
      {choices.map(([label, name, options]) => (
        <Field key={name} label={label}>
          <select name={name}>
            {Object.entries<string>(options).map(([value, wording]) => (
              <option key={value} value={value}>
                {wording}
              </option>
            ))}
          </select>
        </Field>
      ))}
    </Form>
  );
}

export function ExportButton(props: Props): JSX.Element {
  return (
    <DialogButton label="Export usage" title="Export usage">
      <ExportForm {...props} />
    </DialogButton>
  );
}
