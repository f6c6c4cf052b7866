import { DAY_MS } from "../../lib/util/units.ts";
import type { Cost } from "./observed-usage.ts";

/** What a call pays of one meter: for a million tokens of input and of output, and once. */
export interface Tariff {
  readonly input: number;
  readonly output: number;
  readonly fees: number;
}

/** How much a call to a model may use, and how far that can be cut. Output counts for each choice. */
export interface Demand {
  /** The estimate of the input. */
  readonly input: number;
  /** The input's upper bound. */
  readonly inputMax: number;
  readonly choices: number;
  /** How many times the model may write up to its cap, if a tool's every use starts it anew. */
  readonly rounds?: number;
  /** The output that a pace reserves: the call's cap, or else `outputDefault`. */
  readonly output: number;
  /** The most output, if the cap is not lowered. */
  readonly outputMax: number;
  /** The route's `default_output`. A budget lowers no cap below it. */
  readonly outputDefault: number;
  /** The caps that the model accepts in place of the call's own. Absent if the endpoint takes none. */
  readonly caps?: { readonly min: number; readonly max: number };
  /** In nanos: the price that the request selects, and the dearest that it can. Absent without a price. */
  readonly prices?: { readonly likely: Tariff; readonly dearest: Tariff };
}

/** What an enforced `tokens` or `spend` limit has left for a call. */
export interface Room {
  readonly meter: "tokens" | "spend";
  readonly isBudget: boolean;
  /** The most that the limit could ever admit at once. */
  readonly size: number;
  /** The size, less what is spent and held. It is negative in debt. */
  readonly free: number;
  /** What calls in flight hold. */
  readonly held: number;
}

export interface Fit {
  /** The cap to send, if the call's own had to be lowered. */
  readonly outputCap: number | undefined;
  /** What the call must hold in each room. It is refused if any is above what its room has free. */
  readonly amounts: number[];
}

/** The figures of a budget that refused, in its meter's units. */
export interface Shortfall {
  readonly needed: number;
  readonly free: number;
  readonly held: number;
}

const MILLION = 1_000_000n;
const ONE_EACH: Tariff = { input: 1e6, output: 1e6, fees: 0 };

/** The wait that a refusal for holds names. Nobody knows when a call will end, so it is only a pace. */
export const HELD_RETRY_MS = 1000;

/** Whether an enforced limit is a budget: one of tokens or spend, for a day or more. A balance's period is 0. */
export function isBudgetOf(meter: string, periodMs: number): boolean {
  return (meter === "tokens" || meter === "spend") && (periodMs === 0 || periodMs >= DAY_MS);
}

/** Whether a budget would have had room, but for the holds of other calls. */
export function isOnlyHeld({ needed, free, held }: Shortfall): boolean {
  return needed <= free + held;
}

function tariffOf(
  demand: Demand,
  meter: Room["meter"],
  kind: "likely" | "dearest",
): Tariff | undefined {
  return meter === "tokens" ? ONE_EACH : demand.prices?.[kind];
}

/** What `input` and `output` tokens cost in all, rounded up. No limit admits a model without a price. */
function costAt(tariff: Tariff | undefined, input: number, output: number): number {
  if (!tariff) return Infinity;
  const scaled = BigInt(input) * BigInt(tariff.input) + BigInt(output) * BigInt(tariff.output);
  return Number((scaled + MILLION - 1n) / MILLION) + tariff.fees;
}

/** What a pace of either meter reserves for a call. */
export function likelyCosts(demand: Demand): Required<Cost> {
  return { tokens: likelyCost(demand, "tokens"), spend: likelyCost(demand, "spend") };
}

function likelyCost(demand: Demand, meter: Room["meter"]): number {
  return costAt(tariffOf(demand, meter, "likely"), demand.input, demand.output * demand.choices);
}

function worstCost(demand: Demand, meter: Room["meter"], input: number, output: number): number {
  return costAt(tariffOf(demand, meter, "dearest"), input, output * outputsOf(demand));
}

function outputsOf({ choices, rounds = 1 }: Demand): number {
  return choices * rounds;
}

/** The same call, sent with a lower cap. */
export function withCap(demand: Demand, cap: number | undefined): Demand {
  if (cap === undefined || cap >= demand.outputMax) return demand;
  // A cap that had to be lowered says no more of the answer's length than no cap does.
  const output = Math.min(demand.output, demand.outputDefault, cap);
  return { ...demand, output, outputMax: cap };
}

/** The call's own cap if it fits into `space`. Else the one that takes half of it, but at least `floor`. */
function capWithin(
  demand: Demand,
  { meter }: Room,
  space: number,
  input: number,
  floor: number,
): number {
  const { caps, choices, outputMax } = demand;
  const tariff = tariffOf(demand, meter, "dearest");
  if (!caps || !tariff?.output || choices === 0) return outputMax;
  if (worstCost(demand, meter, input, outputMax) <= space) return outputMax;
  const share = Math.max(0, Math.floor(Math.min(space / 2, space - costAt(tariff, input, 0))));
  const cap = Number(
    (BigInt(share) * MILLION) / (BigInt(tariff.output) * BigInt(outputsOf(demand))),
  );
  return Math.min(Math.max(cap, floor, caps.min), caps.max, outputMax);
}

function capInBudget(demand: Demand, room: Room): number {
  const { input, inputMax, outputDefault } = demand;
  const cap = capWithin(demand, room, room.free, inputMax, outputDefault);
  const unspent = room.free + room.held;
  const mustRunAlone = worstCost(demand, room.meter, inputMax, cap) > unspent;
  return mustRunAlone ? capWithin(demand, room, unspent, input, outputDefault) : cap;
}

function amountIn(demand: Demand, { meter, isBudget, free, held }: Room): number {
  if (!isBudget) return likelyCost(demand, meter);
  const worst = worstCost(demand, meter, demand.inputMax, demand.outputMax);
  // Where an endpoint takes no cap, its output is as unforeseeable as an attachment.
  const foreseen = worstCost(
    demand,
    meter,
    demand.input,
    demand.caps ? demand.outputMax : demand.output,
  );
  // A call that may need more than is left takes all of it, and so runs alone.
  return Math.max(foreseen, Math.min(worst, free + held));
}

/**
 * Fits a call into the limits that it meets. A budget holds its worst case, and a pace its likely
 * one. Its cap is lowered until it cannot pass what a budget has free, nor a pace's whole size.
 */
export function fit(demand: Demand, rooms: readonly Room[]): Fit {
  let fitted = demand;
  for (const room of rooms)
    if (!room.isBudget)
      fitted = withCap(fitted, capWithin(fitted, room, room.size, fitted.input, 0));
  const caps = rooms.filter((room) => room.isBudget).map((room) => capInBudget(fitted, room));
  fitted = withCap(fitted, Math.min(...caps));
  return {
    outputCap: fitted === demand ? undefined : fitted.outputMax,
    amounts: rooms.map((room) => amountIn(fitted, room)),
  };
}
