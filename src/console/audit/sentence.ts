import { decimalText } from "../../lib/util/decimal.ts";
import type { AuditAction } from "../../state/storage/audit-log.ts";
import type { AuditEntry, Limit, LimitDefinition } from "../api/types.ts";
import { describeDefinition } from "../limits/describe-definition.ts";
import { subjectOf } from "../limits/describe.ts";

type Override = (LimitDefinition & { expires_at?: string }) | false;
type Count = { remaining?: number; source?: Limit["source"] } & Record<string, unknown>;

interface KeyState {
  name?: string;
  user?: string;
  team?: string;
  manage?: boolean;
  expires_at?: string;
  live_descendants?: string[];
  revoked_descendants?: string[];
}

interface UpstreamState {
  paused?: boolean;
  capacity?: Record<string, string | number>;
  breaker?: string;
}

/** Says what the actor did. The types of `before` and `after` differ by action. */
type Predicate = (target: string, before: never, after: never) => string;

const list = (parts: unknown[], separator = ", "): string => parts.filter(Boolean).join(separator);
const utc = (iso: string): string => `${iso.slice(0, 16).replace("T", " ")} UTC`;
const keyName = (id: string, key?: KeyState): string =>
  key?.name ? `key ${key.name} (${id})` : `key ${id}`;

function terms(limit: Override): string {
  if (!limit) return "dropped";
  return list([describeDefinition(limit), limit.expires_at && `until ${utc(limit.expires_at)}`]);
}

const was = (before?: Override): string =>
  before === undefined ? "" : `. It was ${terms(before)}`;

function topUp(name: string, before = 0, after = 0): string {
  const amount = decimalText(Math.abs(after - before));
  const change = after < before ? `took ${amount} from` : `added ${amount} to`;
  return `${change} the balance ${name}. Its top-ups come to ${decimalText(after)}`;
}

function reset(
  name: string,
  { remaining, source = "plan", ...whose }: Count,
  after: Count,
): string {
  const facts = Object.entries(whose).map(([fact, value]) =>
    value === null ? `calls with no ${fact}` : `${fact} ${value as string}`,
  );
  const limit = subjectOf({ name, source });
  // Without a name, the figures are those of one count among all that were reset.
  return facts.length > 0
    ? `reset the ${limit} for ${list(facts, " and ")}, from ${remaining} left to ${after.remaining}`
    : `reset the ${limit}`;
}

function updateUpstream(name: string, before: UpstreamState, after: UpstreamState): string {
  const resized = Object.keys({ ...before.capacity, ...after.capacity }).map((meter) => {
    const [from, to] = [before, after].map((it) => it.capacity?.[meter] ?? "unlimited");
    return from !== to && `changed the ${meter} capacity from ${from} to ${to}`;
  });
  const isClosed = before.breaker !== after.breaker && after.breaker === "closed";
  const changes = list([...resized, isClosed && "closed the breaker"], " and ");
  if (before.paused === after.paused)
    return `${changes || "changed nothing that was in force"} at the upstream ${name}`;
  return list([`${after.paused ? "paused" : "resumed"} the upstream ${name}`, changes], " and ");
}

const PREDICATES: Record<AuditAction, Predicate> = {
  "limit.set": (name, before: Override | undefined, after: Override) =>
    `set the own limit ${name} to ${terms(after)}${was(before)}`,
  "limit.delete": (name, before: Override) => `removed the own limit ${name}${was(before)}`,
  "limit.reset": reset,
  "override.set": (name, before: Override | undefined, after: Override) =>
    (after ? `overrode the limit ${name} with ${terms(after)}` : `dropped the limit ${name}`) +
    was(before),
  "override.delete": (name, before: Override) =>
    before ? `cleared the override of ${name}${was(before)}` : `restored the limit ${name}`,
  "top_up.set": topUp,
  "top_up.delete": topUp,
  "key.create": (id, _before, key: KeyState) =>
    list([
      `made the ${keyName(id, key)}`,
      key.user && `for user ${key.user}`,
      key.team && `in team ${key.team}`,
      key.manage && "as a manager",
      key.expires_at && `until ${utc(key.expires_at)}`,
    ]),
  "key.expire": (id, _before, key: Required<KeyState>) =>
    `set the ${keyName(id, key)} to expire at ${utc(key.expires_at)}`,
  "key.team": (id, before: KeyState, after: KeyState) =>
    list(
      [
        `moved the ${keyName(id, after)}`,
        before.team && `out of team ${before.team}`,
        after.team && `into team ${after.team}`,
      ],
      " ",
    ),
  "key.revoke": (id, key: KeyState | undefined, after?: KeyState) => {
    const { live_descendants: live = [], revoked_descendants: revoked = [] } = after ?? {};
    return list(
      [
        `revoked the ${keyName(id, key)}`,
        revoked.length > 0 && `Keys that came of it were revoked too: ${list(revoked)}`,
        live.length > 0 && `Keys that came of it were left working: ${list(live)}`,
      ],
      ". ",
    );
  },
  "job.cancel": (id, status: string) => `canceled the ${status} job ${id}`,
  "job.retry": (id, status: string) => `retried the ${status} job ${id}`,
  "job.purge": (id, status: string) => `deleted the ${status} job ${id}`,
  "tenant.plan": (_target, before?: string, after?: string) =>
    after
      ? list([`assigned the plan ${after}`, before && `in place of ${before}`])
      : `cleared the assignment of the plan ${before}`,
  "tenant.suspended": (_target, _before, isSuspended: boolean) =>
    `${isSuspended ? "suspended" : "resumed"} the tenant`,
  "tenant.debug": (_target, _before, until?: string) =>
    `turned debug logging ${until ? `on until ${utc(until)}` : "off"}`,
  "tenant.unchanged": () => "sent a change that left everything as it was",
  "stream.close": (id, { route, user }: { route: string; user?: string }) =>
    `closed the stream ${id}${user ? ` of user ${user}` : ""} on route ${route}`,
  "upstream.update": updateUpstream,
};

const ACTORS = new Map([
  ["operator", "The operator"],
  ["billing", "Billing"],
  ["token", "A manager"],
]);

export function describeActor(actor: string): string {
  return ACTORS.get(actor) ?? actor.replace(/^key:/, "Key ").replace(/^user:/, "User ");
}

/** Such as `User ann removed the own limit search. It was 5 requests/min.` */
export function sentenceOf(entry: Omit<AuditEntry, "id" | "time">): string {
  const { actor, action, target = "", before, after } = entry;
  // A page that stays open through a deploy can meet an action that it does not know.
  const predicate = PREDICATES[action as AuditAction] as Predicate | undefined;
  return `${describeActor(actor)} ${predicate?.(target, before as never, after as never) ?? `did ${action}`}.`;
}
