import type { JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { openSession, type Session } from "./api/session.ts";
import { Brand } from "./ui/brand.tsx";
import { Field } from "./ui/field.tsx";
import { Form } from "./ui/form.tsx";
import { Notice } from "./ui/notice.tsx";

interface Props {
  notice: string | undefined;
  onSignedIn: (session: Session) => void;
}

export function SignIn({ notice, onSignedIn }: Props): JSX.Element {
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => input.current?.focus(), []);
  return (
    <main class="sign-in">
      <h1>
        <Brand />
      </h1>
      <div class="card">
        {notice && <Notice tone="warn">{notice}</Notice>}
        <Form
          verb="Sign in"
          onSubmit={async (fields) => onSignedIn(await openSession(fields.text("credential")))}
        >
          <Field label="Credential" hint="An API key, a JWT or the operator's token.">
            <input ref={input} name="credential" type="password" autocomplete="off" required />
          </Field>
        </Form>
      </div>
      <p class="muted">It is stored nowhere, so a reload signs you out.</p>
    </main>
  );
}
