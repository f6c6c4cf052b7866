import type { Shed } from "../../core/scheduler/types.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import { Cancellation } from "../request/cancellation.ts";
import type { Scope } from "../request/scope.ts";
import type { Gateway } from "./gateway.ts";
import { maxWaitMsOf, slotRequestOf, type Priced } from "./priced.ts";
import { isShed, isTicket, UNSENT, type Ticket } from "./upstream-gate.ts";

/** What one member of a pool has answered to a request for a place. */
export interface Place {
  readonly priced: Priced;
  readonly answer: Ticket | Shed | Refusal;
}

/** The key under which `Setbacks` knows a member, for this tenant and model. */
export function setbackKey({ target, operation }: Pick<Priced, "target" | "operation">): string {
  const model = target.model ?? operation.description.calls[0]?.model ?? "";
  return `${target.upstream.name} ${operation.caller?.tenant ?? ""} ${model}`;
}

/** Whether no other member need be asked. */
export function isDecisive({ answer }: Place): boolean {
  return isTicket(answer) || answer.code === "superseded";
}

function waitMsOf({ answer }: Place): number {
  if (isTicket(answer)) return 0;
  return (answer instanceof Refusal ? answer.details : answer).retryAfterMs ?? Infinity;
}

/** The refusal that names the shortest wait. It speaks for other requests only if all of them do. */
function soonest(refusals: readonly Place[]): Place {
  const best = refusals.reduce((a, b) => (waitMsOf(b) < waitMsOf(a) ? b : a));
  if (!isShed(best.answer)) return best;
  const sheds = refusals.flatMap(({ answer }) =>
    isShed(answer) && answer.isRepeatable ? answer : [],
  );
  const isRepeatable = sheds.length === refusals.length;
  const model = sheds.find((it) => it.model !== undefined)?.model;
  return { ...best, answer: { ...best.answer, isRepeatable, model } };
}

/** Asks one member for a place: at once, or with `waiting` for as long as that is not canceled. */
async function ask(
  gateway: Gateway,
  priced: Priced,
  scope: Scope,
  waiting?: Cancellation,
): Promise<Place> {
  const request = slotRequestOf(priced, scope, false);
  const answer = await gateway
    .upstreamGate(priced.target.upstream)
    .acquire(
      waiting ? request : { ...request, patienceMs: 0 },
      scope,
      priced.operation.route.admitsOnError,
      waiting,
    );
  if (isShed(answer)) gateway.setbacks.noteShed(setbackKey(priced), answer, Date.now());
  return { priced, answer };
}

/** Waits in all of these members' queues at once. Gives the first place, or else every refusal. */
function waitAtAll(gateway: Gateway, members: readonly Priced[], scope: Scope): Promise<Place[]> {
  const waiting = new Cancellation();
  scope.cancellation.onCancel(() => waiting.cancel());
  const { promise: decided, resolve: decide } = Promise.withResolvers<Place[]>();
  let isDecided = false;
  const waits = members.map(async (priced) => {
    const place = await ask(gateway, priced, scope, waiting);
    if (isDecided) {
      if (isTicket(place.answer)) await place.answer.close(UNSENT);
    } else if (isDecisive(place)) {
      isDecided = true;
      waiting.cancel();
      decide([place]);
    }
    return place;
  });
  const all = Promise.all(waits);
  scope.waitUntil(all);
  return Promise.race([decided, all]);
}

function mayQueue({ priced, answer }: Place): boolean {
  const mayPass = isShed(answer) && !answer.isRepeatable && answer.retryAfterMs !== undefined;
  return mayPass && (priced.trafficClass?.queueMax ?? 0) > 0;
}

/**
 * Takes a place at the first member that has one free. If none has, the request waits in every
 * queue that will have it, so that it never waits at one member while another has room.
 */
export async function findPlace(
  gateway: Gateway,
  members: readonly Priced[],
  scope: Scope,
): Promise<Place> {
  const refusals: Place[] = [];
  for (const priced of members) {
    const place = await ask(gateway, priced, scope);
    if (isDecisive(place)) return place;
    refusals.push(place);
  }
  const queues = refusals.filter(
    (it) => mayQueue(it) && (maxWaitMsOf(it.priced.operation, scope) ?? 1) > 0,
  );
  if (queues.length === 0) return soonest(refusals);

  const askedAtMs = Date.now();
  const queued = queues.map(({ priced }) => priced);
  const waited = await waitAtAll(gateway, queued, scope);
  const others = refusals.filter((it) => !queues.includes(it));
  return (
    waited.find(isDecisive) ??
    soonest([...waited, ...others.map((it) => aged(it, Date.now() - askedAtMs))])
  );
}

/** A refusal as it stands some time later. */
function aged({ priced, answer }: Place, ageMs: number): Place {
  if (!isShed(answer) || answer.retryAfterMs === undefined) return { priced, answer };
  return { priced, answer: { ...answer, retryAfterMs: Math.max(1, answer.retryAfterMs - ageMs) } };
}
