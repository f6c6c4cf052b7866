import { formatCount } from "../../scripts/lib/format.ts";
import { GATEWAY, type Program } from "../../workerd/bundle.ts";
import { startRuntime, type Runtime } from "../../workerd/runtime.ts";
import { ANSWERS, drive, type Load, type Traffic } from "../harness/load.ts";
import { PEER, PROXY, REFUSER } from "../harness/programs.ts";
import { shuffledRounds } from "../harness/rounds.ts";
import { PATTERNS, Stage, type Shape } from "../harness/stage.ts";
import { median, quantile, summarise, withDecimals } from "../report.ts";
import { markdownTable } from "../table.ts";
import { atLeast, under, type Findings, type Part, type Settings, type Verdict } from "./part.ts";

interface Entrant {
  readonly title: string;
  readonly program: Program;
  readonly hasGlobalLimits?: boolean;
  readonly traffic: (stage: Stage, url: string, shape: Shape) => Promise<Traffic>;
}

interface Race {
  readonly title: string;
  readonly gateway: Entrant["traffic"];
  readonly peer: Entrant["traffic"];
  /** The same answers with no limiter. It also shows that the load generator has more to give. */
  readonly floor: Entrant;
  /** The targets, as multiples of the peer's rate. */
  readonly ratiosMin: Partial<Record<Shape, number>>;
  readonly mustLowerP99: boolean;
}

const proxied: Entrant["traffic"] = (stage, url, shape) => stage.proxied(url, shape);
const refused: Entrant["traffic"] = (stage, url, shape) => stage.refused(url, shape);

const ADMITTED: Race = {
  title: "Admitted",
  gateway: (stage, url, shape) => stage.admitted(url, shape),
  peer: proxied,
  floor: { title: "no limiter", program: PROXY, traffic: proxied },
  ratiosMin: { get: 1.6, posts: 1.5 },
  mustLowerP99: true,
};

const REFUSED: Race = {
  title: "Refused",
  gateway: refused,
  peer: refused,
  floor: {
    title: "a bare 429",
    program: REFUSER,
    traffic: async (...where) => ({ ...(await proxied(...where)), expected: ANSWERS.refused }),
  },
  ratiosMin: { get: 6, posts: 3 },
  mustLowerP99: false,
};

const GLOBAL_SHARE_MIN = 0.9;
const [OURS, THEIRS] = ["Sluicegate", "the peer"];

interface Scenario {
  readonly traffic: Traffic;
  readonly runtime: Runtime;
}

interface Sample {
  readonly perSecond: number;
  readonly p99Ms: number;
  readonly cpuUs: number;
  /** Well under 100, workerd was waiting: for storage, a core or the load generator. */
  readonly busyPercent: number;
}

type Round = Record<string, Sample>;

async function sample({ traffic, runtime }: Scenario, load: Load): Promise<Sample> {
  const [cpuMsBefore, startMs] = [runtime.cpuMs(), performance.now()];
  const { answered, latenciesMs, elapsedMs } = await drive(traffic, load);
  const cpuMs = runtime.cpuMs() - cpuMsBefore;
  return {
    perSecond: (latenciesMs.length / elapsedMs) * 1000,
    cpuUs: (cpuMs / answered) * 1000,
    busyPercent: (cpuMs / (performance.now() - startMs)) * 100,
    p99Ms: quantile(latenciesMs, 0.99),
  };
}

function nameOf(shape: Shape, entrant: string): string {
  return `${PATTERNS[shape].title}: ${entrant}`;
}

function column(rounds: Round[], shape: Shape, entrant: string, figure: keyof Sample): number[] {
  return rounds.map((round) => round[nameOf(shape, entrant)]?.[figure] ?? NaN);
}

/** Ratios are taken within a round, so a slow spell weighs on both sides. */
function timesThatOf(
  other: string,
  rounds: Round[],
  shape: Shape,
  entrant: string,
  figure: keyof Sample,
): number[] {
  const others = column(rounds, shape, other, figure);
  return column(rounds, shape, entrant, figure).map((own, round) => own / (others[round] ?? NaN));
}

const HEADER = [
  "Traffic",
  "Requests a second",
  "Times the peer",
  "p99, ms",
  "CPU a request, µs",
  "workerd busy, %",
];

function toRow(rounds: Round[], shape: Shape, entrant: string, other = THEIRS): string[] {
  const figures = (figure: keyof Sample): number[] => column(rounds, shape, entrant, figure);
  const ratios = timesThatOf(other, rounds, shape, entrant, "perSecond");
  return [
    nameOf(shape, entrant),
    summarise(figures("perSecond"), formatCount),
    entrant === other ? "1" : summarise(ratios, withDecimals(2)),
    summarise(figures("p99Ms"), withDecimals(1)),
    summarise(figures("cpuUs"), formatCount),
    median(figures("busyPercent")).toFixed(0),
  ];
}

function verdictsOn(race: Race, rounds: Round[], shape: Shape): Verdict[] {
  const ratioMin = race.ratiosMin[shape];
  if (ratioMin === undefined) return [];
  const work = `${race.title}, ${PATTERNS[shape].title.replace(/^./, (first) => first.toLowerCase())}`;
  const rate = median(timesThatOf(THEIRS, rounds, shape, OURS, "perSecond"));
  const p99 = median(timesThatOf(THEIRS, rounds, shape, OURS, "p99Ms"));
  const onRate = atLeast(`${work}: times the peer's rate`, rate, ratioMin);
  return race.mustLowerP99 ? [onRate, under(`${work}: times the peer's p99`, p99, 1)] : [onRate];
}

async function sampleRounds(entrants: readonly Entrant[], settings: Settings): Promise<Round[]> {
  const { shapes } = settings;
  const stage = await Stage.start();
  const runtimes: Runtime[] = [];
  const scenarios: Record<string, Scenario> = {};
  for (const { title, program, hasGlobalLimits, traffic } of entrants) {
    const runtime = await startRuntime(
      program,
      stage.setup[hasGlobalLimits ? "globalVars" : "vars"],
    );
    runtimes.push(runtime);
    for (const shape of shapes) {
      const scenario = { runtime, traffic: await traffic(stage, runtime.url, shape) };
      scenarios[nameOf(shape, title)] = scenario;
    }
  }

  // One process serves all the shapes, so they share its warm-up.
  const warmUp = { ...settings, seconds: settings.warmUpSeconds / shapes.length };
  await shuffledRounds(scenarios, 1, (scenario) => sample(scenario, warmUp));
  const rounds = await shuffledRounds(scenarios, settings.rounds, (scenario) =>
    sample(scenario, settings),
  );
  for (const runtime of runtimes) await runtime[Symbol.asyncDispose]();
  return rounds;
}

async function run(race: Race, settings: Settings): Promise<Findings> {
  const { against: revision, shapes } = settings;
  const ours = { title: OURS, program: GATEWAY, traffic: race.gateway };
  const entrants: Entrant[] = [
    ours,
    ...(revision ? [{ ...ours, title: revision, program: { ...GATEWAY, revision } }] : []),
    { title: THEIRS, program: PEER, traffic: race.peer },
    race.floor,
  ];
  const rounds = await sampleRounds(entrants, settings);
  const rows = shapes.flatMap((shape) => entrants.map(({ title }) => toRow(rounds, shape, title)));
  return {
    tables: [markdownTable(HEADER, rows)],
    verdicts: shapes.flatMap((shape) => verdictsOn(race, rounds, shape)),
  };
}

/** How much of its rate a hot tenant keeps under limits over all tenants. */
export async function measureGlobal(settings: Settings): Promise<Findings> {
  const ours = { title: OURS, program: GATEWAY, traffic: ADMITTED.gateway };
  const limited = { ...ours, title: "with `[limits]`", hasGlobalLimits: true };
  const rounds = await sampleRounds([ours, limited], settings);
  const kept = (shape: Shape, title: string): number[] =>
    timesThatOf(OURS, rounds, shape, title, "perSecond");
  const rows = settings.shapes.flatMap((shape) =>
    [ours, limited].map(({ title }) => toRow(rounds, shape, title, OURS)),
  );
  return {
    tables: [markdownTable(HEADER.with(2, "Share of the rate"), rows)],
    verdicts: settings.shapes.map((shape) =>
      atLeast(
        `${nameOf(shape, limited.title)}, share of the rate`,
        median(kept(shape, limited.title)),
        GLOBAL_SHARE_MIN,
      ),
    ),
  };
}

export const measureAdmitted: Part = (settings) => run(ADMITTED, settings);
export const measureRefused: Part = (settings) => run(REFUSED, settings);
