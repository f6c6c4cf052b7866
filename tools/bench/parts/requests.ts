import { formatCount } from "../../scripts/lib/format.ts";
import { GATEWAY } from "../../workerd/bundle.ts";
import { startRuntime, type Runtime } from "../../workerd/runtime.ts";
import { drive, type Load, type Traffic } from "../harness/load.ts";
import { PEER, PROXY } from "../harness/programs.ts";
import { shuffledRounds } from "../harness/rounds.ts";
import { Stage } from "../harness/stage.ts";
import { median, quantile, summarise, withDecimals } from "../report.ts";
import { markdownTable } from "../table.ts";
import type { Findings, Settings, Verdict } from "./part.ts";

const ADMITTED_RATIO_MIN = 1.5;
const REFUSED_RATIO_MIN = 5;

/** Each scenario's title, and the one that it is compared with. */
const SCENARIOS = {
  admitted: ["Admitted: Sluicegate", "peerAdmitted"],
  unseen: ["Admitted: Sluicegate, verifying every token", "peerAdmitted"],
  peerAdmitted: ["Admitted: the peer", "peerAdmitted"],
  proxy: ["The proxy with no limiter", "peerAdmitted"],
  refused: ["Refused: Sluicegate", "peerRefused"],
  peerRefused: ["Refused: the peer", "peerRefused"],
  direct: ["The upstream, called directly", "peerAdmitted"],
} as const;

type Name = keyof typeof SCENARIOS;
type Round = Record<Name, Sample>;

interface Scenario {
  readonly traffic: Traffic;
  readonly runtime?: Runtime;
}

interface Sample {
  readonly perSecond: number;
  readonly p99Ms: number;
  readonly cpuUs: number;
}

async function sample({ traffic, runtime }: Scenario, load: Load): Promise<Sample> {
  const cpuMs = (): number => runtime?.cpuMs() ?? NaN;
  const cpuMsBefore = cpuMs();
  const { answered, latenciesMs, elapsedMs } = await drive(traffic, load);
  return {
    perSecond: (latenciesMs.length / elapsedMs) * 1000,
    cpuUs: ((cpuMs() - cpuMsBefore) / answered) * 1000,
    p99Ms: quantile(latenciesMs, 0.99),
  };
}

/** Ratios are taken within a round, so a slow spell weighs on both sides. */
function ratios(rounds: Round[], name: Name, figure: keyof Sample): number[] {
  const [, rival] = SCENARIOS[name];
  return rounds.map((round) => round[name][figure] / round[rival][figure]);
}

function toRow(rounds: Round[], name: Name): string[] {
  const [title, rival] = SCENARIOS[name];
  const column = (figure: keyof Sample): number[] => rounds.map((round) => round[name][figure]);
  return [
    title,
    summarise(column("perSecond"), formatCount),
    name === rival ? "1" : summarise(ratios(rounds, name, "perSecond"), withDecimals(2)),
    summarise(column("p99Ms"), withDecimals(1)),
    column("cpuUs").some(Number.isNaN) ? "" : summarise(column("cpuUs"), formatCount),
  ];
}

function verdictsOf(rounds: Round[]): Verdict[] {
  const speed = (work: string, name: Name, ratioMin: number): Verdict => {
    const ratio = median(ratios(rounds, name, "perSecond"));
    const [figure, target] = [ratio.toFixed(2), `at least ${ratioMin}`];
    return { work: `${work}, times the peer's rate`, figure, target, isMet: ratio >= ratioMin };
  };
  const p99Ratio = median(ratios(rounds, "admitted", "p99Ms"));
  return [
    speed("Admitted requests", "admitted", ADMITTED_RATIO_MIN),
    {
      work: "Admitted requests, times the peer's p99",
      figure: p99Ratio.toFixed(2),
      target: "under 1",
      isMet: p99Ratio < 1,
    },
    speed("A refused flood", "refused", REFUSED_RATIO_MIN),
  ];
}

export async function measureRequests(settings: Settings): Promise<Findings> {
  const stage = await Stage.start();
  await using gateway = await startRuntime(GATEWAY, stage.setup.vars);
  await using peer = await startRuntime(PEER, stage.setup.vars);
  await using proxy = await startRuntime(PROXY, stage.setup.vars);
  const scenarios: Record<Name, Scenario> = {
    admitted: { runtime: gateway, traffic: await stage.admitted(gateway.url) },
    unseen: { runtime: gateway, traffic: await stage.admittedAnew(gateway.url) },
    peerAdmitted: { runtime: peer, traffic: await stage.proxied(peer.url) },
    proxy: { runtime: proxy, traffic: await stage.proxied(proxy.url) },
    refused: { runtime: gateway, traffic: await stage.refused(gateway.url) },
    peerRefused: { runtime: peer, traffic: await stage.refused(peer.url) },
    // A row that came near this one would be measuring the load generator.
    direct: { traffic: await stage.proxied(stage.upstream.url) },
  };

  const warmUp = { ...settings, seconds: settings.warmUpSeconds };
  await shuffledRounds(scenarios, 1, (scenario) =>
    sample(scenario, scenario.runtime ? warmUp : settings),
  );
  const rounds = await shuffledRounds(scenarios, settings.rounds, (scenario) =>
    sample(scenario, settings),
  );

  const header = [
    "Scenario",
    "Requests a second",
    "Times the peer",
    "p99, ms",
    "CPU a request, µs",
  ];
  const rows = (Object.keys(SCENARIOS) as Name[]).map((name) => toRow(rounds, name));
  return { tables: [markdownTable(header, rows)], verdicts: verdictsOf(rounds) };
}
