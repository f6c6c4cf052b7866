/** The date at which the gateway is tested, and which the oldest supported wrangler knows. */
export const COMPATIBILITY_DATE = "2026-04-26";

/** The Worker calls its objects by RPC, which came with this date. */
export const COMPATIBILITY_DATE_MIN = "2024-04-03";

export interface Compatibility {
  readonly date: string | undefined;
  readonly flags: readonly string[];
}

/** A behaviour of the runtime that the gate relies on. */
export interface Feature {
  readonly enable: string;
  readonly disable: string;
  /** From this compatibility date, it is on without its flag. */
  readonly defaultSince: string;
  /** What happens without it. */
  readonly loss: string;
}

export const FEATURES = {
  signal: {
    enable: "enable_request_signal",
    disable: "disable_request_signal",
    defaultSince: "2026-11-17",
    loss: "a caller who leaves keeps a slot",
  },
  cacheOption: {
    enable: "cache_option_enabled",
    disable: "cache_option_disabled",
    defaultSince: "2024-11-11",
    loss: "the gate cannot call any URL",
  },
  loopback: {
    enable: "enable_ctx_exports",
    disable: "disable_ctx_exports",
    defaultSince: "2025-11-17",
    loss: "no job can run",
  },
} satisfies Record<string, Feature>;

export function isOn(feature: Feature, { date = "", flags }: Compatibility): boolean {
  if (flags.includes(feature.disable)) return false;
  return flags.includes(feature.enable) || date >= feature.defaultSince;
}
