// The deployed Worker with the gate taken out: Hono and the same forwarding, and nothing else.
import { Hono } from "hono";
import type { Bindings } from "../../../src/policy/load.ts";
import { passOn } from "./pass-on.ts";

export default new Hono<{ Bindings: Bindings }>().all("*", (c) => passOn(c.req.raw, c.env));
