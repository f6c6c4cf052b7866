import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { METERS, type LimitDefinition, type Meter } from "../api/types.ts";
import { Field } from "../ui/field.tsx";
import { Form } from "../ui/form.tsx";
import { CONDITIONS, isCount, meterOf, readDefinition } from "./definition.ts";

const DIMENSIONS = ["user", "team", "key", "session", "ip", "tool", "model"];
const ALGORITHMS = ["token-bucket", "leaky-bucket", "sliding-window", "fixed-window"];

interface Props {
  /** Set for a limit that exists, whose name then stays. */
  name?: string;
  initial?: LimitDefinition;
  explanation: string;
  onSave: (name: string, definition: LimitDefinition) => Promise<string>;
}

export function LimitForm(props: Props): JSX.Element {
  const { name, explanation, onSave } = props;
  // Polling goes on behind the form, and must not move what is being edited.
  const [initial] = useState(props.initial ?? {});
  const [meter, setMeter] = useState(meterOf(initial));
  const isRate = !isCount(meter);
  return (
    <Form
      verb="Save limit"
      onSubmit={(fields) => onSave(name ?? fields.text("name"), readDefinition(fields, initial))}
    >
      <p class="muted">{explanation}</p>
      {name === undefined && (
        <Field label="Name">
          <input name="name" autocomplete="off" required />
        </Field>
      )}
      <div class="pair">
        <Field label="Meter">
          <select
            name="meter"
            value={meter}
            onChange={(event) => setMeter(event.currentTarget.value as Meter)}
          >
            {METERS.map((option) => (
              <option key={option}>{option}</option>
            ))}
          </select>
        </Field>
        <Field label="Amount" hint={isRate ? "Such as 30/min, 2k/day or 5/total." : "At one time."}>
          <input
            name="amount"
            defaultValue={String(initial[meterOf(initial)] ?? "")}
            pattern={isRate ? ".+" : "\\d+"}
            autocomplete="off"
            required
          />
        </Field>
      </div>
      {isRate && (
        <div class="pair">
          <Field label="Algorithm">
            <select name="algorithm">
              <option value="">default</option>
              {ALGORITHMS.map((option) => (
                <option key={option} selected={option === initial.algorithm}>
                  {option}
                </option>
              ))}
            </select>
          </Field>
          <Field label="Burst" hint="Optional, for a token bucket.">
            <input
              name="burst"
              type="number"
              step="any"
              defaultValue={String(initial.burst ?? "")}
            />
          </Field>
        </div>
      )}
      <fieldset>
        <legend>Count separately for each</legend>
        {DIMENSIONS.map((dimension) => (
          <label key={dimension} class="tick">
            <input
              name="per"
              type="checkbox"
              value={dimension}
              defaultChecked={[initial.per].flat().includes(dimension)}
            />
            {dimension}
          </label>
        ))}
      </fieldset>
      <div class="pair">
        {CONDITIONS.map((fact) => (
          <Field key={fact} label={`Only for ${fact}`}>
            <input
              name={fact}
              placeholder="any"
              autocomplete="off"
              defaultValue={[initial.when?.[fact] ?? []].flat().join(", ")}
            />
          </Field>
        ))}
      </div>
      <label class="tick">
        <input
          name="mode"
          type="checkbox"
          value="shadow"
          defaultChecked={initial.mode === "shadow"}
        />
        Shadow: count, but never refuse
      </label>
    </Form>
  );
}
