import type { Rate } from "../core/limits/algorithms/counter.ts";
import { CALL_METERS, type RateLimit, type RateMeter } from "../core/limits/limit.ts";
import type { Capacity } from "../core/scheduler/types.ts";
import type { LocationHint } from "../lib/util/locations.ts";
import { compileModels, type ModelLookup } from "./models.ts";
import { compileRate } from "./plans.ts";
import type { UpstreamConfig } from "./schema.ts";

export interface Upstream {
  readonly name: string;
  /** Whether the upstream has no address, so that the handlers behind the gate answer for it. */
  readonly isHost: boolean;
  /** The origin of its URL. Absent for the host app and for a service binding. */
  readonly origin: string | undefined;
  /** The path that goes before the request's path. Empty, or without a trailing slash. */
  readonly basePath: string;
  readonly service: string | undefined;
  readonly headers: readonly (readonly [string, string])[];
  readonly timeoutMs: number;
  readonly forwardAuth: boolean;
  /** Whose list prices apply. */
  readonly provider: string | undefined;
  readonly modelOf: ModelLookup;
  /** The field in which a chat completion's output cap is written. */
  readonly capField: string;
  /** Its share of the tenants of a pool. */
  readonly weight: number;
  readonly retries: number;
  readonly tokensPerSlot: number | undefined;
  /** What it can take from all tenants. Absent for an upstream that needs no object. */
  readonly capacity: Capacity | undefined;
  /** Where its object is to be made. */
  readonly location: LocationHint | undefined;
}

/**
 * The hosts of OpenAI and Azure, whose reasoning models refuse `max_tokens`, which is all that many
 * other servers read.
 */
const OPENAI_HOSTS =
  /(?:^|\.)(?:api\.openai\.com|(?:openai|cognitiveservices|services\.ai)\.azure\.(?:com|us|cn))$/;
/** The gateways that hand a request to OpenAI or Azure as it is, by host and path. */
const OPENAI_RELAYS =
  /^(?:gateway\.ai\.cloudflare\.com\/v1\/[^/]+\/[^/]+\/(?:azure-)?openai|oai\.helicone\.ai)(?:\/|$)/;

function capFieldAt(url: URL | undefined, provider: UpstreamConfig["provider"]): string {
  const isOpenAi = provider
    ? provider === "openai" || provider === "azure"
    : url && (OPENAI_HOSTS.test(url.hostname) || OPENAI_RELAYS.test(url.hostname + url.pathname));
  return isOpenAi ? "max_completion_tokens" : "max_tokens";
}

export function compileCapacityRate(
  meter: RateMeter,
  rate: Pick<Rate, "amount" | "period">,
): RateLimit {
  return { name: meter, meter, shadow: false, rate: compileRate({}, rate) };
}

function compileCapacity(config: UpstreamConfig): Capacity | undefined {
  const { capacity, breaker, classes, adaptive } = config;
  if (!capacity && !breaker && Object.keys(classes).length === 0) return undefined;
  return {
    rates: CALL_METERS.flatMap((meter): RateLimit[] => {
      const rate = capacity?.[meter];
      return rate ? [compileCapacityRate(meter, rate)] : [];
    }),
    slots: capacity?.concurrent,
    isAdaptive: adaptive ?? capacity?.adaptive ?? true,
    refunds: capacity?.refund ?? true,
    classes: Object.entries(classes).map(([name, { reserved, weight, queue, wait, lend }]) => ({
      name,
      reservedSlots: reserved,
      weight,
      queueMax: queue,
      waitMsMax: wait,
      lends: lend,
    })),
    breaker: breaker && { failures: breaker.failures, cooldownMs: breaker.cooldown },
  };
}

export function compileUpstream(name: string, config: UpstreamConfig): Upstream {
  const url = config.url === undefined ? undefined : new URL(config.url);
  return {
    name,
    isHost: !url && config.service === undefined,
    origin: url?.origin,
    basePath: url?.pathname.replace(/\/+$/, "") ?? "",
    service: config.service,
    headers: Object.entries(config.headers),
    timeoutMs: config.timeout,
    forwardAuth: config.forward_auth,
    provider: config.provider,
    modelOf: compileModels(config),
    capField: config.cap_field ?? capFieldAt(url, config.provider),
    weight: config.weight,
    retries: config.retries,
    tokensPerSlot: config.tokens_per_slot ?? config.capacity?.tokens_per_slot,
    capacity: compileCapacity(config),
    location: config.location,
  };
}
