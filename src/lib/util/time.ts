import * as z from "zod/mini";

/** A moment as the API writes it. */
export const time = z.lazy(() => z.iso.datetime());

export function toTime(ms: number): string;
export function toTime(ms: number | undefined): string | undefined;
export function toTime(ms: number | undefined): string | undefined {
  return ms === undefined ? undefined : new Date(ms).toISOString();
}
