import { createInterface } from "node:readline/promises";
import * as z from "zod";
import { fail } from "../command.ts";

/** Asks on the terminal until the answer fits `schema`. An empty one means `fallback`. */
export async function ask<Value>(
  question: string,
  schema: z.core.$ZodType<Value>,
  fallback: Value & string,
): Promise<Value> {
  const terminal = createInterface({ input: process.stdin, output: process.stdout });
  const stop = (): never => fail("\nNothing was written.");
  terminal.on("close", stop);
  for (;;) {
    const answer = await terminal.question(`${question} [${fallback}] `);
    const { data, error } = z.safeParse(schema, answer.trim() || fallback);
    if (!error) {
      terminal.off("close", stop).close();
      return data;
    }
    console.log(`That ${error.issues[0]?.message}.`);
  }
}
