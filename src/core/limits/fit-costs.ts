import { fit, likelyCosts, withCap, type Demand, type Room } from "../cost/fit.ts";
import { isBudget, isMetered } from "./hold.ts";
import type { LimitCost } from "./limit.ts";

export interface Fitted<Cost> {
  readonly limitCosts: Cost[];
  /** The cap to send, if the call's own had to be lowered. */
  readonly outputCap?: number;
}

/** The rooms of limits of which nothing is spent or held. What does not fit them never will. */
export function untouchedRooms(limitCosts: readonly LimitCost[]): Room[] {
  return limitCosts.flatMap(({ limit }) => {
    if (!isMetered(limit)) return [];
    const size = limit.rate.capacity;
    return { meter: limit.meter, isBudget: isBudget(limit), size, free: size, held: 0 };
  });
}

/** What a shadow limit holds: the likely case, under the cap that it would leave the call if enforced. */
function shadowAmount(
  { limit, amount }: LimitCost,
  asked: Demand,
  sent: Demand,
  room: Room,
): number {
  const ifEnforced = { ...room, isBudget: isBudget({ ...limit, shadow: false }) };
  const fitted = withCap(sent, fit(sent, [ifEnforced]).outputCap);
  return fitted === asked ? amount : likelyCosts(fitted)[room.meter];
}

/** Sets what a call to a model must hold of each budget and pace, by the room that each has. */
export function fitToRooms<Cost extends LimitCost>(
  limitCosts: Cost[],
  demand: Demand | undefined,
  roomsOf: (metered: readonly Cost[]) => Room[],
): Fitted<Cost> {
  if (!demand) return { limitCosts };
  const enforced = limitCosts.filter(({ limit }) => isMetered(limit) && !limit.shadow);
  const { outputCap, amounts } = fit(demand, roomsOf(enforced));
  return {
    outputCap,
    limitCosts: limitCosts.map((it) => {
      const [room] = it.limit.shadow ? roomsOf([it]) : [];
      const amount = room
        ? shadowAmount(it, demand, withCap(demand, outputCap), room)
        : amounts[enforced.indexOf(it)];
      return amount === undefined ? it : { ...it, amount };
    }),
  };
}
