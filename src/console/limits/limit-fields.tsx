import type { JSX } from "preact";
import { METERS, type LimitDefinition, type Meter } from "../api/types.ts";
import { Field } from "../ui/field.tsx";
import { isCount, meterOf } from "./definition.ts";
import { burstOf, optionsOf, type Draft } from "./draft.ts";

const DIMENSIONS = ["user", "team", "key", "session", "ip", "tool", "model"];
const ALGORITHMS = ["token-bucket", "leaky-bucket", "sliding-window", "fixed-window"];

interface Props {
  draft: Draft;
  initial: LimitDefinition;
  onChange: (change: Partial<Draft>) => void;
}

export function LimitFields({ draft, initial, onChange }: Props): JSX.Element {
  const { meter, per, when } = draft;
  const isRate = !isCount(meter);
  const options = optionsOf(draft);
  const bind = (key: "amount" | "algorithm" | "burst" | "wait") => ({
    value: key === "burst" ? burstOf(draft, initial) : draft[key],
    autocomplete: "off",
    onInput: (event: { currentTarget: { value: string } }) =>
      onChange({ [key]: event.currentTarget.value }),
  });
  const toggled = (dimension: string): string[] =>
    per.includes(dimension) ? per.filter((it) => it !== dimension) : [...per, dimension];
  return (
    <>
      <div class="pair">
        <Field label="Meter">
          <select
            value={meter}
            onInput={(event) => onChange({ meter: event.currentTarget.value as Meter })}
          >
            {METERS.map((option) => (
              <option key={option}>{option}</option>
            ))}
          </select>
        </Field>
        <Field label="Amount" hint={isRate ? "Such as 30/min, 2k/day or 5/total." : "At one time."}>
          <input
            {...bind("amount")}
            pattern={isRate ? ".+" : "\\d+"}
            autofocus={Boolean(initial[meterOf(initial)])}
            required
          />
        </Field>
      </div>
      {options.algorithm && (
        <div class="pair">
          <Field label="Algorithm">
            <select {...bind("algorithm")}>
              <option value="">default</option>
              {ALGORITHMS.map((option) => (
                <option key={option}>{option}</option>
              ))}
            </select>
          </Field>
          {options.burst && (
            <Field label="Burst" hint="Optional. The most at once.">
              <input {...bind("burst")} inputMode="decimal" pattern="\d*\.?\d+(e-\d)?" />
            </Field>
          )}
          {options.wait && (
            <Field label="Wait" hint="Optional. The longest delay, such as 5s.">
              <input {...bind("wait")} />
            </Field>
          )}
        </div>
      )}
      <fieldset>
        <legend>Count separately for each</legend>
        {DIMENSIONS.map((dimension) => (
          <label key={dimension} class="tick">
            <input
              type="checkbox"
              checked={per.includes(dimension)}
              onChange={() => onChange({ per: toggled(dimension) })}
            />
            {dimension}
          </label>
        ))}
      </fieldset>
      <div class="pair">
        {Object.entries(when).map(([fact, patterns]) => (
          <Field key={fact} label={`Only for ${fact}`}>
            <input
              placeholder="any"
              autocomplete="off"
              value={patterns}
              onInput={(event) =>
                onChange({ when: { ...when, [fact]: event.currentTarget.value } })
              }
            />
          </Field>
        ))}
      </div>
      <label class="tick">
        <input
          type="checkbox"
          checked={draft.isShadow}
          onChange={() => onChange({ isShadow: !draft.isShadow })}
        />
        Shadow: count, but never refuse
      </label>
    </>
  );
}
