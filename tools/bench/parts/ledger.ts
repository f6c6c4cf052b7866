import * as z from "zod";
import { formatCount } from "../../scripts/lib/format.ts";
import { throwawayPolicy } from "../../scripts/lib/local-policy.ts";
import { startRuntime } from "../../workerd/runtime.ts";
import { markdownTable } from "../table.ts";
import type { Findings } from "./part.ts";

const [FEW, MANY] = [10_000, 100_000];
const REPORT = "usage?interval=month&group_by=user,model&limit=200";

const rowsSchema = z.object({ read: z.number() });
const reportSchema = z.object({ totals: z.object({ tokens: z.number(), spend: z.number() }) });

/** What a month's report by user and model costs, over few charges and over many. */
export async function measureLedger(): Promise<Findings> {
  const { vars } = throwawayPolicy({
    auth: { default_plan: "open", jwt: { secret: "${JWT_SECRET}", audience: "sluicegate" } },
    plans: { open: {} },
    upstreams: { unused: { url: "http://127.0.0.1:9" } },
    routes: [{ name: "unused", path: "/*", upstream: "unused" }],
  });
  const token = crypto.randomUUID();
  const program = { entry: "tools/workers/bench-ledger/index.ts" };
  await using runtime = await startRuntime(program, { ...vars, ADMIN_TOKEN: token });

  async function get(path: string): Promise<unknown> {
    const headers = { authorization: `Bearer ${token}` };
    const response = await fetch(runtime.url + path, { headers });
    if (!response.ok) throw new Error(`${path} got ${response.status}: ${await response.text()}`);
    return response.json();
  }

  async function measure(charges: number): Promise<{ read: number; cells: string[] }> {
    const tenant = `/_sluice/admin/tenants/${charges}`;
    await get(`${tenant}/charges?limit=1`);
    await get("/rows");
    const startMs = performance.now();
    const { totals } = reportSchema.parse(await get(`${tenant}/${REPORT}`));
    const ms = performance.now() - startMs;
    const { read } = rowsSchema.parse(await get("/rows"));
    return {
      read,
      cells: [formatCount(charges), String(totals.spend), formatCount(read), ms.toFixed(0)],
    };
  }

  const [few, many] = [await measure(FEW), await measure(MANY)];
  const header = ["Charges in the month", "Spend", "Rows read", "Milliseconds"];
  return {
    tables: [markdownTable(header, [few.cells, many.cells])],
    verdicts: [
      {
        work: `Rows read for a month's report over ${formatCount(MANY)} charges`,
        figure: formatCount(many.read),
        target: `at most ${formatCount(few.read)}, as over ${formatCount(FEW)}`,
        isMet: many.read <= few.read,
      },
    ],
  };
}
