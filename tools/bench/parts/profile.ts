import { readFileSync } from "node:fs";
import type { Profiler } from "node:inspector";
import { formatCount } from "../../scripts/lib/format.ts";
import { bundle, GATEWAY, type Program } from "../../workerd/bundle.ts";
import { startRuntime, type Runtime } from "../../workerd/runtime.ts";
import { drive } from "../harness/load.ts";
import { Stage } from "../harness/stage.ts";
import { StreamStage } from "../harness/stream-stage.ts";
import { markdownTable } from "../table.ts";
import type { Findings, Settings } from "./part.ts";
import { IN_BURSTS, prepare, SINGLY } from "./relay.ts";
import { streamTokens, tokensIn } from "./tokens.ts";

const READABLE_GATEWAY: Program = { ...GATEWAY, isReadable: true };
const ROWS_SHOWN = 30;
const RUNTIME = "the runtime";

/** The source file of each line of a readable bundle, from the comments that esbuild leaves. */
function sourcesByLine(): string[] {
  const [script] = bundle(READABLE_GATEWAY).modules;
  let source = "";
  return readFileSync(script?.path ?? "", "utf8")
    .split("\n")
    .map((line) => (source = /^\/\/ (?:.*node_modules\/)?(\S+\.[jt]s)$/.exec(line)?.[1] ?? source));
}

/** A built-in is listed under each function that calls it, since that is where it can be spared. */
function namePlaces({ nodes }: Profiler.Profile): Map<number, { name: string; source: string }> {
  const sources = sourcesByLine();
  const parents = new Map(nodes.flatMap((node) => (node.children ?? []).map((id) => [id, node])));
  const nameOf = ({ callFrame }: Profiler.ProfileNode): string => {
    const { functionName, url, lineNumber } = callFrame;
    const place = url && sources[lineNumber];
    const name = functionName ? `\`${functionName}\`` : "an unnamed function";
    return place ? `${name} in ${place}` : name;
  };
  return new Map(
    nodes.map((node) => {
      const { url, lineNumber } = node.callFrame;
      const parent = parents.get(node.id);
      const caller = !url && parent?.callFrame.url ? `, from ${nameOf(parent)}` : "";
      return [
        node.id,
        { name: nameOf(node) + caller, source: (url && sources[lineNumber]) || RUNTIME },
      ];
    }),
  );
}

function rank(title: string, samples: (string | undefined)[], cpuUs: number): string {
  const counts = new Map<string | undefined, number>();
  for (const key of samples) counts.set(key, (counts.get(key) ?? 0) + 1);
  const rows = [...counts]
    .sort(([, a], [, b]) => b - a)
    .slice(0, ROWS_SHOWN)
    .map(([key, count]) => {
      const share = count / samples.length;
      return [key ?? "", `${(share * 100).toFixed(1)}%`, (share * cpuUs).toFixed(1)];
    });
  return markdownTable([title, "Self time", "µs each"], rows);
}

export const PROFILED = ["admitted", "refused", "tokens", "events", "bursts"] as const;
type Profiled = (typeof PROFILED)[number];

interface Workload {
  readonly gateway: Runtime;
  /** Resolves with the requests or events that it got through. */
  readonly run: (seconds: number) => Promise<number>;
}

async function startWorkload(kind: Profiled, settings: Settings): Promise<Workload> {
  const start = (vars: Record<string, string>): Promise<Runtime> =>
    startRuntime(READABLE_GATEWAY, vars, { isInspected: true });
  if (kind === "admitted" || kind === "refused") {
    const stage = await Stage.start();
    const gateway = await start(stage.setup.vars);
    const traffic = await stage[kind](gateway.url, settings.shapes[0]);
    return {
      gateway,
      run: async (seconds) => (await drive(traffic, { ...settings, seconds })).answered,
    };
  }
  const stage = await StreamStage.start();
  const gateway = await start(stage.setup.vars);
  return {
    gateway,
    async run(seconds) {
      if (kind === "tokens")
        return (await streamTokens(stage, gateway, tokensIn(seconds))).delaysMs.length;
      const { text, wire, events } = prepare(kind === "events" ? SINGLY : IN_BURSTS, seconds);
      const stream = await stage.open(gateway.url);
      await stream.carry(text, wire);
      await stream.end();
      return events;
    },
  };
}

/** Where the gateway spends its time under one kind of work. */
export async function profile(settings: Settings, kind: Profiled): Promise<Findings> {
  const workload = await startWorkload(kind, settings);
  await using gateway = workload.gateway;
  await workload.run(settings.warmUpSeconds);

  let [count, cpuUs] = [0, 0];
  const inspector = await gateway.inspect();
  const taken = await inspector.profile(async () => {
    const cpuMsBefore = gateway.cpuMs();
    count = await workload.run(settings.rounds * settings.seconds);
    cpuUs = ((gateway.cpuMs() - cpuMsBefore) / count) * 1000;
  });
  const places = namePlaces(taken);
  const samples = (taken.samples ?? []).map((id) => places.get(id));
  return {
    tables: [
      `${kind}: ${formatCount(count)}, at ${formatCount(cpuUs)} µs of CPU each, ${formatCount(samples.length)} samples.`,
      rank(
        "Function",
        samples.map((place) => place?.name),
        cpuUs,
      ),
      rank(
        "File",
        samples.map((place) => place?.source),
        cpuUs,
      ),
    ],
    verdicts: [],
  };
}
