import { ByteBudget } from "../limits/byte-budget.ts";

/** The stream buffers of every tenant in this isolate. */
export const streamBudget = new ByteBudget(40 * 1024 * 1024);

/** What a stream may hold when the budget is spent, so that small events always flow. */
export const UNBUDGETED_BYTES = 64 * 1024;
