import { describe } from "vitest";

// Loading the source into workerd takes seconds, so the files share one load, in a fixed order.
// To run one of them: npx vitest run --project workers -t tenant.test.ts
for (const [file, load] of Object.entries(import.meta.glob("./*.test.ts")))
  describe(file, async () => {
    await load();
  });
