import { fit } from "../../../src/core/cost/fit.ts";
import { lowerCap, quote, writtenCap } from "../../../src/gateway/admission/quote.ts";
import { describeCall } from "./llm.ts";
import { parseWith } from "./policy.ts";

/** A policy whose free plan has `limits`. A token costs 2,000 nanos going in, and 10,000 coming out. */
export function pricedPolicy(limits = "") {
  const { policy, errors } = parseWith(`${limits}
    [upstreams.api.prices]
    m = { input = 2, output = 10, web_search = 0.01 }
    known = { input = 2, output = 10, max_output = 16384 }`);
  if (errors) throw new Error(errors.join("\n"));
  return policy;
}

/** Quotes a call as the Worker does. `send` gives what the provider gets under a limit's cap. */
export function quoteCall(policy, endpoint, body) {
  const described = describeCall(endpoint, body);
  const quoted = quote(described, policy.routes[0], policy.plan("free"));
  if (!quoted.demand) throw new Error(quoted.message);
  function send(cap) {
    const lowered = lowerCap(quoted, cap);
    const text = JSON.stringify(body);
    const changes = {
      outputCap: writtenCap(lowered),
      isLowered: lowered.isLowered,
      limitsToolUses: true,
    };
    return { lowered, sent: JSON.parse(described.generation.rewrite(text, changes).body ?? text) };
  }
  const { calls, terms, demand } = quoted;
  return { calls, terms, demand, send, fitInto: (...rooms) => fit(demand, rooms) };
}
