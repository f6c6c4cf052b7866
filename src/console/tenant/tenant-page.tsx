import type { FunctionComponent, JSX } from "preact";
import { member } from "../api/paths.ts";
import type { LimitSummary } from "../api/types.ts";
import { LIVE_MS, usePoll } from "../hooks/use-poll.ts";
import { Keys } from "../keys/keys.tsx";
import { COUNTS_SHOWN } from "../limits/counts.ts";
import { TenantControls } from "../operator/tenant-controls.tsx";
import { Teams } from "../teams/teams.tsx";
import { Badge } from "../ui/badge.tsx";
import { Loaded } from "../ui/loaded.tsx";
import { Notice } from "../ui/notice.tsx";
import { Breakdown } from "../usage/breakdown.tsx";
import { Charges } from "../usage/charges.tsx";
import { Audit } from "./audit.tsx";
import { Jobs } from "./jobs.tsx";
import { Overview } from "./overview.tsx";
import type { Scope } from "./scope.ts";
import { Streams } from "./streams.tsx";

interface Tab {
  title: string;
  View: FunctionComponent<Scope>;
  isForAll?: boolean;
}

/** How many of the limits for single teams, users and keys Overview shows. Teams has them all. */
const BUDGETS_SHOWN = 8;

const OVERVIEW: Tab = { title: "Overview", View: Overview, isForAll: true };
const TABS: Tab[] = [
  OVERVIEW,
  { title: "Teams", View: Teams },
  { title: "Usage", View: Breakdown },
  { title: "Charges", View: Charges },
  { title: "Streams", View: Streams },
  { title: "Jobs", View: Jobs, isForAll: true },
  { title: "Keys", View: Keys },
  { title: "Audit", View: Audit },
];

interface Props {
  /** The tenant that the operator opened. A tenant's own credential names none. */
  opened?: string;
  tab: string | undefined;
}

export function TenantPage({ opened, tab }: Props): JSX.Element {
  const isOperator = opened !== undefined;
  const base = isOperator ? member("/admin/tenants", opened) : "/v1";
  const address = isOperator ? member("#/tenants", opened) : "#";
  const polled = usePoll<LimitSummary>(
    `${base}/limits?fullest=${COUNTS_SHOWN}&limit=${BUDGETS_SHOWN}`,
    LIVE_MS,
  );

  function show(summary: LimitSummary): JSX.Element {
    const scope = { base, isOperator, summary };
    const tabs = TABS.filter(({ isForAll }) => isForAll || summary.manager);
    const current = tabs.find(({ title }) => title.toLowerCase() === tab) ?? OVERVIEW;
    return (
      <>
        <div class="heading">
          <h1>{summary.tenant}</h1>
          <Badge tone="accent">{summary.plan} plan</Badge>
          {isOperator && <TenantControls {...scope} />}
        </div>
        {summary.suspended && (
          <Notice tone="warn">
            This tenant is suspended. Its requests are refused and its jobs wait.
          </Notice>
        )}
        <nav class="tabs" aria-label="Sections">
          {tabs.map(({ title }) => (
            <a
              key={title}
              href={`${address}/${title.toLowerCase()}`}
              aria-current={title === current.title ? "page" : undefined}
            >
              {title}
            </a>
          ))}
        </nav>
        <current.View {...scope} />
      </>
    );
  }

  return (
    <>
      {isOperator && (
        <a class="back" href="#/">
          ← All tenants
        </a>
      )}
      <Loaded from={polled}>{show}</Loaded>
    </>
  );
}
