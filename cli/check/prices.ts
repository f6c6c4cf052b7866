import { calcPrice, findProvider } from "@pydantic/genai-prices";
import type { Issue } from "../../src/policy/issue.ts";
import { findListed, PRICE_LIST } from "../../src/policy/list-prices.ts";
import { compilePriceKeys } from "../../src/policy/models.ts";
import type { Upstream } from "../../src/policy/upstreams.ts";
import { fromNanos } from "../../src/core/cost/money.ts";

/** Whose models an upstream at an unknown address most likely serves. */
const MAKERS = ["openai", "anthropic", "google"];

interface Listed {
  readonly id: string;
  readonly input: number;
  readonly output: number;
}

/** The provider whose API is at an address. */
export function providerAt(url: string): string | undefined {
  return findProvider({ providerApiUrl: url })?.id;
}

export function describeListPrices(provider: string): string {
  return `It has ${provider}'s list prices of ${PRICE_LIST.date}, in US dollars.`;
}

function listedModels(providerId: string, isWanted: (id: string) => boolean): Listed[] {
  const ids = findProvider({ providerId })?.models.map(({ id }) => id) ?? [];
  return ids.filter(isWanted).flatMap((id) => {
    const price = findListed({ calcPrice }, providerId, id, Date.now())?.price;
    return price ? [{ id, input: price.input, output: price.output }] : [];
  });
}

function describeListed({ id, input, output }: Listed): string {
  return `${id} ($${fromNanos(input)} in, $${fromNanos(output)} out)`;
}

/** Warns of each pattern among an upstream's `prices` that gives one price to unlike models. */
export function* checkPricePatterns(upstream: Upstream, keys: string[]): Generator<Issue> {
  const { name, origin, basePath } = upstream;
  const provider = upstream.provider ?? (origin && providerAt(origin + basePath));
  const keyOf = compilePriceKeys(keys);
  for (const key of keys.filter((it) => it.includes("*"))) {
    const path = ["upstreams", name, "prices", key];
    if (key === "*" && !upstream.provider) {
      const message =
        "gives every model one price, and lets hosted tools run with no fee; name the models, or set provider in its place";
      yield { path, message };
      continue;
    }
    const covered = (provider ? [provider] : MAKERS)
      .flatMap((id) => listedModels(id, (model) => keyOf(model) === key))
      .toSorted((a, b) => a.output - b.output || a.input - b.input);
    const [cheapest, dearest] = [covered[0], covered.at(-1)];
    if (!cheapest || !dearest) continue;
    if (cheapest.input === dearest.input && cheapest.output === dearest.output) continue;
    const message = `covers models of different list prices, from ${describeListed(cheapest)} to ${describeListed(dearest)}; price them apart, or leave them to provider`;
    yield { path, message };
  }
}
