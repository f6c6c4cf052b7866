import { runInDurableObject } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { expect, test } from "vitest";
import { Schema } from "../../durable-objects/schema.ts";
import {
  CREATE_PROVIDER_IDS,
  GENERATION_MS,
  GENERATION_ROWS_MAX,
  GENERATIONS_MAX,
  IDS_KEPT_MS,
  ProviderIds,
} from "../../src/state/tenant/provider-ids.ts";

function withTable(work) {
  return runInDurableObject(env.TENANT.getByName(crypto.randomUUID()), (_, { storage }) => {
    const schema = new Schema(storage, [CREATE_PROVIDER_IDS]);
    const platform = {
      nowMs: 1e12,
      chance: 1,
      now: () => platform.nowMs,
      random: () => platform.chance,
    };
    const table = new ProviderIds(schema, platform);
    work({
      table,
      platform,
      record: (...ids) => table.record({ upstream: "a", ids }),
      owns: (...ids) => table.findUnowned({ upstreams: ["a"], ids }) === undefined,
      rows: () => schema.value("SELECT count(*) FROM provider_ids"),
      changes: () => schema.value("SELECT total_changes()"),
    });
  });
}

const STEM = "0123456789abcdef";

test("a response and its items take one write, and only whole ids of that upstream count", () =>
  withTable(({ table, record, owns, changes }) => {
    record("response:first");
    const before = changes();
    const ids = [`response:resp_${STEM}01`, `item:rs_${STEM}02`, `item:msg_${STEM}03`];
    record(...ids);
    record(...ids);
    expect(changes() - before).toBe(1);
    expect(owns(...ids, "response:first")).toBe(true);
    for (const id of [`item:rs_${STEM}0`, `item:rs_${STEM}021`, `item:resp_${STEM}01`])
      expect(owns(id)).toBe(false);
    expect(table.findUnowned({ upstreams: ["a"], ids: [...ids, "item:x"] })).toBe(3);
    expect(table.findUnowned({ upstreams: ["b"], ids })).toBe(0);
    expect(table.findUnowned({ upstreams: ["b", "a"], ids })).toBeUndefined();
  }));

test("a stream's ids count at once, and are stored at its end", () =>
  withTable(({ table, owns, rows }) => {
    const stream = table.follow("a");
    stream.add(["item:new"]);
    expect([owns("item:new"), owns("item:other"), rows()]).toEqual([true, false, undefined]);
    stream.close();
    expect([owns("item:new"), owns("item:other"), rows()]).toEqual([true, false, 1]);
  }));

test("a stream that outlives its tenant stores nothing", () =>
  withTable(({ table, owns, rows }) => {
    const stream = table.follow("a");
    stream.add(["item:new"]);
    table.forget();
    stream.close();
    expect([owns("item:new"), rows()]).toEqual([false, undefined]);
  }));

test("ids last for 90 days at least, and are then swept", () =>
  withTable(({ table, platform, record, owns, rows }) => {
    record("item:early");
    platform.nowMs += GENERATION_MS - 1;
    record("item:late");
    platform.nowMs += IDS_KEPT_MS;
    expect([table.sweep(), owns("item:late")]).toEqual([platform.nowMs + 1, true]);
    platform.nowMs++;
    expect([owns("item:late"), table.sweep(), rows()]).toEqual([false, undefined, 0]);
  }));

test("a full table drops its oldest ids", () =>
  withTable(({ platform, record, owns, rows }) => {
    // Every row is now the one in 256 that is counted.
    platform.chance = 0;
    const perGeneration = Math.ceil(GENERATION_ROWS_MAX / 256) + 1;
    for (let at = 0; at < GENERATIONS_MAX * perGeneration; at++)
      record(at ? "item:again" : "item:old");
    expect(owns("item:old")).toBe(true);
    record("item:new", "item:newer");
    expect([owns("item:old"), owns("item:new"), rows()]).toEqual([
      false,
      true,
      GENERATIONS_MAX + 1,
    ]);
  }));

test("an id that is all prefix does not make its tenant own what has no id", () =>
  withTable(({ record, owns }) => {
    record("item:fc_");
    expect([owns("item:fc_"), owns("")]).toEqual([true, false]);
  }));
