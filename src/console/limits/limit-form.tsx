import type { ComponentChildren, JSX } from "preact";
import { useState } from "preact/hooks";
import { useClient } from "../api/client.ts";
import type { Limit, LimitDefinition } from "../api/types.ts";
import { Form, type Fields } from "../ui/form.tsx";
import { describeDefinition } from "./describe-definition.ts";
import { subjectOf } from "./describe.ts";
import { definitionFrom, draftOf, isUnchanged } from "./draft.ts";
import { ExpiryField, readExpiry } from "./expiry.tsx";
import { LimitFields } from "./limit-fields.tsx";
import { Conflict, saveLimit, type Author } from "./save.ts";

const EXPLANATIONS: Record<Author, string> = {
  own: "An own limit applies on top of the plan's, so it can only tighten.",
  operator:
    "It applies to this tenant alone, in place of any limit of this name in the plan. Only you can change it.",
};

/** Where a limit goes: its name, and any condition beyond those of the form's own fields. */
export type Place = Pick<LimitDefinition, "when"> & { name: string };

interface Props {
  base: string;
  author: Author;
  initial: LimitDefinition;
  /** The limit that saving replaces. Without one, the name must be free. */
  replaces?: Limit;
  placeOf: (fields: Fields) => Place;
  /** Notes, and the controls that `placeOf` reads. */
  children?: ComponentChildren;
}

export function LimitForm(props: Props): JSX.Element {
  const { base, author, initial, replaces, placeOf, children } = props;
  const client = useClient();
  const [draft, setDraft] = useState(draftOf(initial));
  const [conflict, setConflict] = useState<Conflict>();

  async function save(fields: Fields): Promise<string> {
    const { name, when } = placeOf(fields);
    const expiresAt = readExpiry(fields, replaces?.expires_at);
    const isInsisting = conflict?.limitName === name && fields.text("insist") !== "";
    // Even a faithful copy would be a change: it would stay as it is when the plan changes.
    if (!isInsisting && isUnchanged(draft, initial) && expiresAt === replaces?.expires_at)
      return "Nothing was changed.";
    const definition = definitionFrom(draft, initial);
    if (when) definition.when = { ...definition.when, ...when };
    const { version } = (isInsisting ? conflict : replaces) ?? {};
    try {
      await saveLimit(client, base, { author, name, definition, version, expiresAt });
    } catch (error) {
      if (error instanceof Conflict) setConflict(error);
      throw error;
    }
    return `The ${subjectOf({ name, source: author })} is now ${describeDefinition(definition)}.`;
  }

  return (
    <Form verb="Save limit" onSubmit={save}>
      <p class="muted">{EXPLANATIONS[author]}</p>
      {children}
      <LimitFields
        draft={draft}
        initial={initial}
        onChange={(change) => setDraft((last) => ({ ...last, ...change }))}
      />
      {author === "operator" && <ExpiryField initial={replaces?.expires_at} />}
      {conflict && (
        // The key unticks it for each limit that its user has yet to see.
        <label key={`${conflict.limitName} ${conflict.version}`} class="tick">
          <input name="insist" type="checkbox" />
          {conflict.version ? "Replace" : "Bring back"} {conflict.limitName} with this
        </label>
      )}
    </Form>
  );
}
