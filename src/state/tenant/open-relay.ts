import { PROTOCOLS } from "../../core/protocols/index.ts";
import { streamBudget } from "../../core/streams/budget.ts";
import { FramedRelay } from "../../core/streams/framed-relay.ts";
import type { Inspector } from "../../core/streams/pipeline.ts";
import type { RelaySpec } from "./rpc.ts";

function watchForAnswer(inspector: Inspector, onAnswer: () => void): Inspector {
  return {
    ...inspector,
    inspect(event) {
      const verdict = inspector.inspect(event);
      if (inspector.findings?.().answered?.length) onAnswer();
      return verdict;
    },
  };
}

/** Opens a relay on an upstream's body. `onAnswer` is called before a JSON-RPC response is passed on. */
export function openRelay(
  body: ReadableStream<Uint8Array>,
  spec: RelaySpec,
  tenant: string,
  onAnswer?: () => void,
): FramedRelay {
  const { protocol, format, options, context } = spec;
  const plain = PROTOCOLS[protocol].createInspector(options.rules, context);
  const inspector = onAnswer ? watchForAnswer(plain, onAnswer) : plain;
  return new FramedRelay(body, { format, options, inspector, share: streamBudget.share(tenant) });
}
