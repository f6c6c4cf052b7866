import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { ClientContext } from "./api/client.ts";
import type { Session } from "./api/session.ts";
import { useFocusRescue } from "./hooks/use-focus-rescue.ts";
import { useRoute } from "./hooks/use-route.ts";
import { KnownTenant } from "./operator/known-tenant.tsx";
import { OperatorPage } from "./operator/operator-page.tsx";
import { SignIn } from "./sign-in.tsx";
import { TenantPage } from "./tenant/tenant-page.tsx";
import { Brand } from "./ui/brand.tsx";
import { Overlays } from "./ui/overlays.tsx";

function Page({ isOperator }: { isOperator: boolean }): JSX.Element {
  const [first, tenant, tab] = useRoute();
  if (!isOperator) return <TenantPage tab={first} />;
  return first === "tenants" && tenant ? (
    <KnownTenant key={tenant} id={tenant}>
      <TenantPage opened={tenant} tab={tab} />
    </KnownTenant>
  ) : (
    <OperatorPage />
  );
}

export function App(): JSX.Element {
  // In memory alone: the upstreams' pages share this origin, and so its storage.
  const [session, setSession] = useState<Session>();
  const [notice, setNotice] = useState<string>();
  useFocusRescue();

  function signOut(reason?: string): void {
    setSession(undefined);
    setNotice(reason);
  }
  useEffect(
    () => session?.client.on("rejected", () => signOut("Your credential is no longer accepted.")),
    [session],
  );

  if (!session) return <SignIn notice={notice} onSignedIn={setSession} />;
  return (
    <ClientContext.Provider value={session.client}>
      <header class="top">
        <a href="#/">
          <Brand />
        </a>
        <span class="who">{session.label}</span>
        <button onClick={() => signOut()}>Sign out</button>
      </header>
      <Overlays>
        <main tabIndex={-1}>
          <Page isOperator={session.isOperator} />
        </main>
      </Overlays>
    </ClientContext.Provider>
  );
}
