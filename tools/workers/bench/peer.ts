// hono-rate-limiter with its Durable Object store, behind a JWT check and before the same proxy.
import { DurableObjectRateLimiter, DurableObjectStore } from "@hono-rate-limiter/cloudflare";
import { Hono, type MiddlewareHandler } from "hono";
import { rateLimiter, type Store } from "hono-rate-limiter";
import { jwtVerify } from "jose";
import { passOn } from "./pass-on.ts";

export { DurableObjectRateLimiter };

interface Claims {
  tenant_id: string;
  plan: string;
}

interface PeerEnv {
  Bindings: { CACHE: DurableObjectNamespace<DurableObjectRateLimiter>; JWT_SECRET: string };
  Variables: { claims: Claims };
}

/** The window of its README. A shorter one would cost it more alarms and rows. */
const WINDOW_MS = 15 * 60 * 1000;
const ROOMY_LIMIT = 1e9;
const TOKEN_RULES = { algorithms: ["HS256"], audience: "sluicegate", requiredClaims: ["exp"] };

let key: CryptoKey | undefined;
let limiter: MiddlewareHandler<PeerEnv> | undefined;

const authenticate: MiddlewareHandler<PeerEnv> = async (c, next) => {
  key ??= await crypto.subtle.importKey(
    "raw",
    new TextEncoder().encode(c.env.JWT_SECRET),
    { name: "HMAC", hash: "SHA-256" },
    false,
    ["verify"],
  );
  const token = c.req.header("authorization")?.slice("Bearer ".length) ?? "";
  try {
    c.set("claims", (await jwtVerify<Claims>(token, key, TOKEN_RULES)).payload);
  } catch {
    return c.text("Unauthorized", 401);
  }
  return next();
};

// Its README makes the middleware anew for each request. Making it once is the faster way.
const limit: MiddlewareHandler<PeerEnv> = (c, next) => {
  limiter ??= rateLimiter<PeerEnv>({
    windowMs: WINDOW_MS,
    limit: ({ var: { claims } }) => (claims.plan === "spent" ? 1 : ROOMY_LIMIT),
    standardHeaders: "draft-6",
    keyGenerator: ({ var: { claims } }) => claims.tenant_id,
    store: new DurableObjectStore({ namespace: c.env.CACHE }) as Store<PeerEnv>,
  });
  return limiter(c, next);
};

export default new Hono<PeerEnv>()
  .use(authenticate, limit)
  .all("*", (c) => passOn(c.req.raw, c.env));
