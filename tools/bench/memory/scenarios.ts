import { ABRIDGED_JSON_BYTES_MAX } from "../../../src/lib/http/json-body.ts";
import { KIB, MIB } from "../../../src/lib/util/units.ts";
import type { PolicyInput } from "../../../src/policy/schema.ts";

export interface RouteKind {
  readonly path: string;
  /** The documented limit of its bodies. */
  readonly bytesMax: number;
  /** The JSON before and after the filling. */
  readonly frame: readonly [string, string];
}

const ROUTES = {
  // A stream, for which the gateway rewrites the body to ask for usage.
  llm: {
    path: "/v1/chat/completions",
    bytesMax: 32 * MIB,
    frame: ['{"model":"m","stream":true,"messages":[{"role":"user","content":', "}]}"],
  },
  mcp: {
    path: "/mcp",
    bytesMax: 32 * MIB,
    frame: [
      '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"t","arguments":',
      "}}",
    ],
  },
  // Its response would be forwarded even if its call were refused.
  batch: {
    path: "/mcp",
    bytesMax: 32 * MIB,
    frame: ['[{"jsonrpc":"2.0","id":1,"method":"ping"},{"jsonrpc":"2.0","id":2,"result":', "}]"],
  },
  job: { path: "/job", bytesMax: 8 * MIB, frame: ['{"input":', "}"] },
} as const satisfies Record<string, RouteKind>;

const VALUES = 499_000;

/** Strings that are too short to be set aside, up to their bound, and one long one for the rest. */
function mostText(bytes: number): string {
  const short = `"水${"a".repeat(1994)}",`;
  const count = Math.floor((ABRIDGED_JSON_BYTES_MAX - 4 * KIB) / Buffer.byteLength(short));
  return `[${short.repeat(count)}"${"a".repeat(bytes - count * Buffer.byteLength(short) - 4)}"]`;
}

/** A JSON value of at most, and nearly, so many bytes. */
const FILLINGS = {
  ASCII: (bytes: number) => `"${"a".repeat(bytes - 2)}"`,
  Chinese: (bytes: number) => `"${"水".repeat((bytes - 2) / 3)}"`,
  // One such character makes the runtime keep two bytes for every other.
  "ASCII and one 水": (bytes: number) => `"水${"a".repeat(bytes - 5)}"`,
  "empty objects": (bytes: number) => `[${"{},".repeat(Math.min(VALUES / 2, bytes / 3 - 2))}0]`,
  "8 MiB in short strings": mostText,
} as const satisfies Record<string, (bytes: number) => string>;

export interface Scenario {
  readonly route: keyof typeof ROUTES;
  readonly filling: keyof typeof FILLINGS;
  /** As a multiple of the route's limit. */
  readonly size: number;
  readonly isChunked: boolean;
  readonly bodies: number;
  readonly tenants: number;
}

export const pathOf = ({ route }: Scenario): string => ROUTES[route].path;

/** The body, and how often it is repeated: one that is too large need not be JSON to its end. */
export function bodyOf({ route, filling, size }: Scenario): { bytes: Buffer; repeats: number } {
  const { bytesMax, frame } = ROUTES[route];
  const room = Math.floor(bytesMax * Math.min(size, 1)) - frame.join("").length;
  return { bytes: Buffer.from(frame.join(FILLINGS[filling](room))), repeats: Math.ceil(size) };
}

export function memoryPolicy(upstreamUrl: string): PolicyInput {
  return {
    auth: { default_plan: "roomy", jwt: { secret: "${JWT_SECRET}", audience: "sluicegate" } },
    plans: { roomy: { limits: { rate: { requests: "1000/s" } } } },
    upstreams: { held: { url: upstreamUrl } },
    routes: [
      {
        name: "llm",
        path: "/v1/*",
        upstream: "held",
        protocol: "openai",
        allow: ["header:body-serial"],
      },
      { name: "mcp", path: "/mcp", upstream: "held", protocol: "mcp" },
      { name: "events", path: "/events", upstream: "held" },
      { name: "job", path: "/job", upstream: "held", jobs: "always" },
    ],
  };
}

export const LONE = { filling: "ASCII", size: 1, isChunked: false, bodies: 1, tenants: 1 } as const;
const CROWD = { ...LONE, bodies: 50, tenants: 50 };
const WORST = { ...LONE, filling: "8 MiB in short strings", bodies: 2, tenants: 2 } as const;

const on = (route: Scenario["route"], loads: Omit<Scenario, "route">[]): Scenario[] =>
  loads.map((load) => ({ ...load, route }));

export const SCENARIOS: readonly Scenario[] = [
  ...on("llm", [
    LONE,
    WORST,
    { ...CROWD, tenants: 1 },
    CROWD,
    { ...CROWD, filling: "Chinese", isChunked: true },
    { ...CROWD, filling: "ASCII and one 水", size: 1 / 32 },
    { ...CROWD, filling: "empty objects", size: 1 / 32 },
    { ...CROWD, size: 10 },
    { ...CROWD, size: 10, isChunked: true },
  ]),
  ...on("mcp", [CROWD]),
  ...on("batch", [WORST]),
  ...on("job", [CROWD, { ...CROWD, size: 10, isChunked: true }]),
];
