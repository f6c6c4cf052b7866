import { ByteBudget } from "../limits/byte-budget.ts";

/** The stream buffers of every tenant in this isolate. */
export const streamBudget = new ByteBudget(40 * 1024 * 1024);
