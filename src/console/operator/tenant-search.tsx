import type { JSX, TargetedSubmitEvent } from "preact";
import { useEffect, useState } from "preact/hooks";
import { useClient } from "../api/client.ts";
import { member, withQuery } from "../api/paths.ts";
import type { TenantListing } from "../api/types.ts";
import { useOverlays } from "../ui/overlays.tsx";

const TYPING_PAUSE_MS = 250;

/** Narrows the list as the operator types. Enter opens the tenant with that id, or else the only match. */
export function TenantSearch({ onSearch }: { onSearch: (text: string) => void }): JSX.Element {
  const client = useClient();
  const { announce } = useOverlays();
  const [typed, setTyped] = useState("");
  const text = typed.trim();
  useEffect(() => {
    const timer = setTimeout(() => onSearch(text), TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [text]);

  async function openMatch(): Promise<void> {
    const find = async (by: "id" | "q"): Promise<TenantListing["tenants"]> =>
      (await client.read<TenantListing>(withQuery("/admin/tenants", { [by]: text, limit: "2" })))
        .tenants;
    const exact = await find("id");
    const [match, rival] = exact.length > 0 ? exact : await find("q");
    if (!match) announce(`The gateway has never seen a tenant “${text}”.`);
    else if (rival) announce(`Several tenants match “${text}”. Choose one from the list.`);
    else location.hash = member("#/tenants", match.id);
  }
  function submit(event: TargetedSubmitEvent<HTMLFormElement>): void {
    event.preventDefault();
    if (text) openMatch().catch((failure: Error) => announce(failure.message));
  }

  return (
    <form class="search" role="search" onSubmit={submit}>
      <input
        type="search"
        aria-label="Tenant"
        placeholder="Search by id"
        autocapitalize="off"
        value={typed}
        onInput={(event) => setTyped(event.currentTarget.value)}
        required
      />
      <button>Open</button>
    </form>
  );
}
