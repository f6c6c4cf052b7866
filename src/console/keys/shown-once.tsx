import type { JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { useDialog, useHeldOpen } from "../ui/dialog.tsx";
import { Field } from "../ui/field.tsx";
import { Notice } from "../ui/notice.tsx";

interface Props {
  secret: string;
}

export function ShownOnce({ secret }: Props): JSX.Element {
  const dialog = useDialog();
  useHeldOpen(true);
  const box = useRef<HTMLTextAreaElement>(null);
  const [isCopied, setCopied] = useState(false);

  function select(): void {
    box.current?.focus();
    box.current?.select();
  }
  useLayoutEffect(select, []);

  async function copy(): Promise<void> {
    await navigator.clipboard.writeText(secret);
    setCopied(true);
  }
  // Where the browser withholds the clipboard, the selection is ready for the keyboard's copy.
  return (
    <div class="stack">
      <Notice tone="warn">
        Copy it now. The gateway keeps only a hash, and cannot show it again.
      </Notice>
      <Field label="Your key">
        <textarea ref={box} rows={5} value={secret} readOnly />
      </Field>
      <footer>
        <button onClick={() => void copy().catch(select)}>{isCopied ? "Copied" : "Copy"}</button>
        <button class="primary" onClick={() => dialog?.close("The key is ready for use.")}>
          Done
        </button>
      </footer>
    </div>
  );
}
