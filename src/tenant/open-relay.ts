import { PROTOCOLS } from "../protocols/index.ts";
import { streamBudget } from "../streams/budget.ts";
import { Relay } from "../streams/relay.ts";
import type { RelaySpec } from "./rpc.ts";

export function openRelay(
  body: ReadableStream<Uint8Array>,
  spec: RelaySpec,
  tenant: string,
): Relay {
  const { protocol, format, options, context } = spec;
  const inspector = PROTOCOLS[protocol].createInspector(options.rules, context);
  return new Relay(body, { format, options, inspector, share: streamBudget.share(tenant) });
}
