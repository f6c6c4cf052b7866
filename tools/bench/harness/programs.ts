import type { Program } from "../../workerd/bundle.ts";

const configOf = (environment: string): Program["config"] => ({
  file: "tools/workers/bench/wrangler.toml",
  environment,
});

export const PEER: Program = { entry: "tools/workers/bench/peer.ts", config: configOf("peer") };
export const PROXY: Program = { entry: "tools/workers/bench/proxy.ts", config: configOf("proxy") };
export const PIPE: Program = { entry: "tools/workers/bench/pipe.ts", config: configOf("pipe") };
export const REFUSER: Program = { ...PROXY, entry: "tools/workers/bench/refuser.ts" };
export const EMPTY: Program = { ...PROXY, entry: "tools/workers/bench/empty.ts" };

/** The meter follows an object's timers with `AsyncLocalStorage`. */
const METERED = { extraFlags: ["nodejs_als"] };
export const COUNTED_GATEWAY: Program = {
  ...METERED,
  entry: "tools/workers/bench/counted-gateway.ts",
};
export const COUNTED_PEER: Program = {
  ...PEER,
  ...METERED,
  entry: "tools/workers/bench/counted-peer.ts",
};
