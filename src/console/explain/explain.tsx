import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { useClient } from "../api/client.ts";
import type { Explanation } from "../api/types.ts";
import { useKeys } from "../keys/all-keys.ts";
import { KeyOptions } from "../keys/key-options.tsx";
import type { Scope } from "../tenant/scope.ts";
import { DialogButton } from "../ui/dialog-button.tsx";
import { Field } from "../ui/field.tsx";
import { Form, type Fields } from "../ui/form.tsx";
import { Verdict } from "./verdict.tsx";

const METHODS = ["POST", "GET", "PUT", "PATCH", "DELETE"];

function CallerFields({ base }: Scope): JSX.Element {
  const { data: keys = [], error } = useKeys(base);
  return (
    <>
      <Field label="User">
        <input name="user" autocapitalize="off" />
      </Field>
      <Field label="Team">
        <input name="team" autocapitalize="off" />
      </Field>
      <Field label="Key" hint={error}>
        <select name="key">
          <option value="">None</option>
          <KeyOptions keys={keys} />
        </select>
      </Field>
    </>
  );
}

function readQuestion(fields: Fields): object {
  const [path, method, user, team, key, model, text] = [
    "path",
    "method",
    "user",
    "team",
    "key",
    "model",
    "body",
  ].map((name) => fields.text(name) || undefined);
  // An LLM's route reads the model from the body.
  const body = text ?? (model && method !== "GET" ? JSON.stringify({ model }) : undefined);
  const headers = body && { "content-type": "application/json" };
  return { path, method, user, team, key, model, body, headers };
}

function ExplainForm(scope: Scope): JSX.Element {
  const client = useClient();
  const [explanation, setExplanation] = useState<Explanation>();
  const forget = (): void => setExplanation(undefined);

  async function ask(fields: Fields): Promise<void> {
    forget();
    const response = await client.send("POST", `${scope.base}/explain`, readQuestion(fields));
    setExplanation((await response.json()) as Explanation);
  }
  return (
    <Form verb="Explain" onSubmit={ask}>
      <p>Finds out whether a request would pass right now. Nothing is sent or charged.</p>
      <div class="question" onInput={forget}>
        <Field label="Path">
          <input name="path" required autofocus autocapitalize="off" placeholder="/search" />
        </Field>
        <Field label="Method">
          <select name="method">
            {METHODS.map((method) => (
              <option key={method}>{method}</option>
            ))}
          </select>
        </Field>
        {scope.summary.manager && <CallerFields {...scope} />}
        <Field label="Model">
          <input name="model" autocapitalize="off" />
        </Field>
        <Field label="JSON body" hint="Optional. An LLM call's cost depends on it.">
          <input name="body" autocapitalize="off" />
        </Field>
      </div>
      <div role="status" aria-label="Explanation">
        {explanation && <Verdict {...explanation} />}
      </div>
    </Form>
  );
}

export function Explain(scope: Scope): JSX.Element {
  return (
    <DialogButton label="Explain a request" title="Explain a request">
      <ExplainForm {...scope} />
    </DialogButton>
  );
}
