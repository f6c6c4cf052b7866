import type { JSX } from "preact";
import { useClient, type ApiError } from "../api/client.ts";
import type { Limit } from "../api/types.ts";
import { ConfirmButton } from "../ui/confirm-button.tsx";
import { Field } from "../ui/field.tsx";
import type { Fields } from "../ui/form.tsx";

/** Money is counted to nine places. */
const DECIMAL = /^-?\d+(\.\d{1,9})?$/;
const KEY_MISMATCH = 422;
const exact = new Intl.NumberFormat("en", { maximumFractionDigits: 9 });

/** The idempotency key of each balance's top-up until that is known to be added. It outlives the dialog. */
const unanswered = new Map<string, string>();

function readAmount(text: string): number {
  if (!DECIMAL.test(text) || Number(text) === 0)
    throw new Error("Amount: write a number such as 20 or 12.50, with at most nine decimals.");
  return Number(text);
}

export function TopUp({ limit, base }: { limit: Limit; base: string }): JSX.Element {
  const client = useClient();
  const { name, meter, per } = limit;
  const balance = `${base} ${name}`;

  function explainFailure(error: ApiError): never {
    if (error.status === 0 || error.status >= 500)
      throw new Error(`${error.message} Send the same amount again: it is added only once.`);
    if (error.status !== KEY_MISMATCH) throw error;
    unanswered.delete(balance);
    throw new Error(
      "The top-up whose answer was lost was added. Send this one again to add it too.",
    );
  }

  async function topUp(fields: Fields): Promise<string> {
    const amount = readAmount(fields.text("amount"));
    const key =
      unanswered.get(balance) ?? `console-${crypto.getRandomValues(new Uint32Array(3)).join("-")}`;
    unanswered.set(balance, key);
    const { headers } = await client
      .write("PATCH", base, { top_up: { [name]: amount } }, { "idempotency-key": key })
      .catch(explainFailure);
    unanswered.delete(balance);
    const verb = headers.has("idempotent-replayed") ? "had already been" : "is";
    const change = amount > 0 ? "added to" : "taken from";
    return `${exact.format(Math.abs(amount))} ${verb} ${change} the balance ${name}.`;
  }

  const whose = per.includes("tenant")
    ? "the balance"
    : `the balance of every ${per.join(" and ")}`;
  return (
    <ConfirmButton
      verb="Top up"
      subject={`balance ${name}`}
      consequence={`The amount is added to ${whose}, and pays any debt first.`}
      isDestructive={false}
      onConfirm={topUp}
    >
      <Field
        label="Amount"
        hint={`In ${meter === "spend" ? "the currency of your prices" : meter}. A negative amount takes away.`}
      >
        <input name="amount" required autofocus autocomplete="off" />
      </Field>
    </ConfirmButton>
  );
}
