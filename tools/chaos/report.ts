import { markdownTable } from "../bench/table.ts";
import { formatCount } from "../scripts/lib/format.ts";
import { groupBy, sumOf, timeOf, type Findings } from "./checks/findings.ts";
import type { PromiseName } from "./checks/index.ts";
import type { Fault, RunRecord } from "./record.ts";

const BREACHES_SHOWN_MAX = 5;

export const formatMebibytes = (bytes: number): string => `${(bytes / 2 ** 20).toFixed(2)} MiB`;

function counted<Item>(
  title: string,
  items: Iterable<Item>,
  nameOf: (item: Item) => unknown,
): string {
  const groups = [...groupBy(items, nameOf)].filter(([name]) => name !== undefined);
  const counts = groups
    .toSorted(([, a], [, b]) => b.length - a.length)
    .map(([name, { length }]) => `${String(name)} ${formatCount(length)}`);
  return `${title} (${formatCount(sumOf(groups, ([, group]) => group.length))}): ${counts.join(", ")}`;
}

export function describeFault({ kind, target, startMs, endMs }: Fault): string {
  return [timeOf(startMs), "to", timeOf(endMs), kind, target?.binding, target?.name]
    .join(" ")
    .trim();
}

/** What the run was made of. */
export function describeRun(record: RunRecord): string {
  const { calls, faults, edits, jobs } = record;
  const unlessWell = (manner: string): string | undefined =>
    manner === "well" ? undefined : manner;
  return [
    counted("Requests", calls, ({ route }) => route),
    counted("Isolates", calls, ({ isolate }) => isolate),
    counted("Leased", calls, ({ isLeased, isolate }) => (isLeased ? isolate : undefined)),
    counted("Answers", calls, ({ code, status }) => code ?? status ?? "none"),
    counted("Stream errors", calls, ({ stream }) => stream?.errorCode),
    counted("Sockets, by the client's close code", calls, ({ socket }) => socket?.closeCode),
    counted("Readers that stayed paused", calls, ({ stall, route }) => stall && route),
    counted("API keys", record.keys, ({ revocation }) => (revocation ? "revoked" : "live")),
    counted("Jobs", jobs.values(), ({ status }) => status),
    counted(
      "Paying tenants' charges",
      record.books.flatMap(({ rows }) => rows),
      ({ basis }) => basis,
    ),
    counted("Limit edits", edits, ({ limit }) => limit),
    counted("Faults", faults, ({ kind }) => kind),
    counted("Objects hit", faults, ({ target }) => target?.binding),
    counted("Clients that misbehaved", calls, ({ client }) => unlessWell(client)),
    counted(
      "Upstream answers that did",
      calls.flatMap(({ visits }) => visits),
      ({ manner }) => unlessWell(manner),
    ),
  ].join("\n");
}

export function describeFindings(verdicts: ReadonlyMap<PromiseName, Findings>): string {
  const tallies = [...verdicts].flatMap(([promise, findings]) =>
    [...findings.tallies].map(([check, tally]) => ({ promise, check, ...tally })),
  );
  const table = markdownTable(
    ["Promise", "Check", "Cases", "Fullest", "Broken"],
    tallies.map(({ promise, check, cases, fullest, breaches }) => [
      promise,
      check,
      formatCount(cases),
      fullest === undefined ? "" : `${Math.round(fullest * 100)}%`,
      formatCount(breaches.length),
    ]),
  );
  const examples = tallies.flatMap(({ check, breaches }) =>
    breaches.slice(0, BREACHES_SHOWN_MAX).map((breach) => `${check}: ${breach}`),
  );
  return [table, ...examples].join("\n");
}
