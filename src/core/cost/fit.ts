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
  /** The further fees of tools that the caller has left unlimited, which are limited if the call is lowered. */
  readonly spareFees?: number;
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
  /** Whether it is overdrawn, and has room only through an allowance. No call may overdraw it again. */
  readonly isInDebt?: boolean;
}

export interface Fit {
  /** The cap to send, if the call had to be lowered. It is the call's own if limiting its tools was enough. */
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
  const spareFees = meter === "spend" ? (demand.spareFees ?? 0) : 0;
  return costAt(tariffOf(demand, meter, "dearest"), input, output * outputsOf(demand)) + spareFees;
}

function outputsOf({ choices, rounds = 1 }: Demand): number {
  return choices * rounds;
}

/** The same call, lowered to `cap`. It then has a limit on every tool too. */
export function withCap(demand: Demand, cap: number | undefined): Demand {
  if (cap === undefined) return demand;
  if (cap >= demand.outputMax) return demand.spareFees ? { ...demand, spareFees: 0 } : demand;
  // A cap that had to be lowered says no more of the answer's length than no cap does.
  const output = Math.min(demand.output, demand.outputDefault, cap);
  return { ...demand, output, outputMax: cap, spareFees: 0 };
}

/** The call as it is, if it fits into `space`. Else with the cap that takes half of that, but at least `floor`. */
function within(
  asked: Demand,
  { meter, isBudget }: Room,
  space: number,
  input: number,
  floor: number,
): Demand {
  const fits = (it: Demand): boolean => worstCost(it, meter, input, it.outputMax) <= space;
  const { caps, choices, outputMax } = asked;
  const tariff = tariffOf(asked, meter, "dearest");
  if (!caps || !tariff || fits(asked)) return asked;
  const demand = withCap(asked, outputMax);
  if (fits(demand) || tariff.output === 0 || choices === 0) return demand;
  // A pace admits by the likely case, so fees that may never fall due must not crowd the answer out.
  const inputCost = costAt(isBudget ? tariff : tariffOf(asked, meter, "likely"), input, 0);
  const share = Math.max(0, Math.floor(Math.min(space / 2, space - inputCost)));
  const cap = Number(
    (BigInt(share) * MILLION) / (BigInt(tariff.output) * BigInt(outputsOf(demand))),
  );
  return withCap(demand, Math.min(Math.max(cap, floor, caps.min), caps.max));
}

function withinBudget(demand: Demand, room: Room): Demand {
  const { input, inputMax, outputDefault } = demand;
  const fitted = within(demand, room, room.free, inputMax, outputDefault);
  const unspent = room.free + room.held;
  const mustRunAlone = worstCost(fitted, room.meter, inputMax, fitted.outputMax) > unspent;
  if (!mustRunAlone || room.isInDebt) return fitted;
  return within(withCap(demand, demand.outputMax), room, unspent, input, outputDefault);
}

function amountIn(demand: Demand, { meter, isBudget, free, held, isInDebt }: Room): number {
  if (!isBudget) return likelyCost(demand, meter);
  const worst = worstCost(demand, meter, demand.inputMax, demand.outputMax);
  if (isInDebt) return worst;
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
    if (!room.isBudget) fitted = within(fitted, room, room.size, fitted.input, 0);
  for (const room of rooms) if (room.isBudget) fitted = withinBudget(fitted, room);
  return {
    outputCap: fitted === demand ? undefined : fitted.outputMax,
    amounts: rooms.map((room) => amountIn(fitted, room)),
  };
}
