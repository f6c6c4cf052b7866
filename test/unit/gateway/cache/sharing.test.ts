import fc from "fast-check";
import { SignJWT } from "jose";
import { expect, test } from "vitest";
import { fakeCacheApi, JWT_SECRET, openCachingGate } from "../../support/cache.ts";
import "../../support/seed.ts";

const oneOf = (...values) => fc.constantFrom(...values);
const NONE = undefined;

const FIELDS = {
  way: oneOf("jwt", "key", "app", "anonymous"),
  // Joined by a separator, the first tenant's second user and the second's first would be one.
  tenant: oneOf("a", "a:b"),
  user: oneOf(NONE, "c", "b:c"),
  credential: oneOf("1", "2"),
  plan: oneOf("free", "pro"),
  asserted: oneOf(NONE, "c", "b:c"),
  team: oneOf(NONE, "red", "blue"),
  address: oneOf("192.0.2.1", "192.0.2.2"),
  cookie: oneOf(NONE, "sid=1", "sid=2"),
  host: oneOf("one.example", "two.example"),
  path: oneOf("/x", "/X", "/planned", "/x?q=1", "/x?q=2"),
  language: oneOf(NONE, "en", "uk"),
};

/** A caller, and others who each differ from it in a field or two, since only the near can collide. */
const crowds = fc
  .tuple(
    fc.record(FIELDS),
    fc.array(fc.tuple(fc.record(FIELDS), fc.subarray(Object.keys(FIELDS), { maxLength: 2 })), {
      minLength: 5,
      maxLength: 5,
    }),
  )
  .map(([first, others]) => [
    first,
    ...others.map(([it, names]) => ({
      ...first,
      ...Object.fromEntries(names.map((name) => [name, it[name]])),
    })),
  ]);

const credentials = new Map();

async function headersOf(rig, caller) {
  const { way, tenant, user, credential: id, plan, asserted, address, cookie, language } = caller;
  const name = JSON.stringify([way, tenant, user, id, plan]);
  if (way === "jwt" && !credentials.has(name)) {
    const jwt = new SignJWT({ tenant_id: tenant, sub: user, jti: id, plan, exp: 2 ** 32 });
    credentials.set(
      name,
      await jwt.setProtectedHeader({ alg: "HS256" }).sign(Buffer.from(JWT_SECRET)),
    );
  }
  if (way === "key" && !credentials.has(name))
    credentials.set(name, await rig.gateway.identifier.keys.issue({ id, tenant, plan, user }));
  const headers = {
    authorization: credentials.has(name) ? `Bearer ${credentials.get(name)}` : NONE,
    "test-login": way === "app" ? JSON.stringify({ tenant, user, plan }) : NONE,
    "x-user": asserted,
    "x-team": caller.team,
    "cf-connecting-ip": address,
    "accept-language": language,
    cookie,
  };
  return Object.entries(headers).filter(([, value]) => value !== NONE);
}

/** The manual's rules, written from the callers' side. */
function mayShare({ per, forwardsAuth, vary }, a, b) {
  const same = (...names) => names.every((name) => a[name] === b[name]);
  const isNamed = (it) => it.way !== "anonymous";
  const tenantOf = (it) => (isNamed(it) ? it.tenant : it.address);
  const userOf = (it) => (isNamed(it) ? it.user : NONE) ?? it.asserted;
  const isPro = (it) => isNamed(it) && it.plan === "pro";
  const sameCredential = same("way", "tenant", "user", "credential", "plan");

  if (!same("host", "path", "cookie")) return false;
  if (a.path === "/planned" && isPro(a) !== isPro(b)) return false;
  if (forwardsAuth && (a.way === "jwt" || b.way === "jwt") && !sameCredential) return false;
  if (vary === "Accept-Language" && !same("language")) return false;
  if (vary?.startsWith("Sluice-") && tenantOf(a) !== tenantOf(b)) return false;
  if (vary === "Sluice-User" && userOf(a) !== userOf(b)) return false;
  if (per === "all") return true;
  if (!isNamed(a) || !isNamed(b) || !same("tenant")) return false;
  if (per === "tenant") return true;
  if (!same("team")) return false;
  if (a.user !== NONE) return same("user");
  return a.way !== "app" && sameCredential && same("asserted");
}

function identify(c) {
  return c.req.header("test-login") && JSON.parse(c.req.header("test-login"));
}

/** Searches for two callers who get one answer against the rules. `configure` gives the `per` that the policy has. */
async function search(pers, configure = (per) => per) {
  const cache = fakeCacheApi();
  const rigs = new Map();
  const rigOf = ({ per, forwardsAuth }) => {
    const common = `public = true\nfacts = { user = "header:x-user", team = "header:x-team" }\ncache = { ttl = "1h", per = "${configure(per)}" }`;
    const routes = [`path = "/planned"\nwhen.plan = "pro"\n${common}`, `path = "/*"\n${common}`];
    const main = `forward_auth = ${forwardsAuth}`;
    if (!rigs.has(per + main)) rigs.set(per + main, openCachingGate(routes, { main, identify }));
    return rigs.get(per + main);
  };
  const settings = fc.record({
    per: oneOf(...pers),
    forwardsAuth: fc.boolean(),
    vary: oneOf(NONE, NONE, "Accept-Language", "Sluice-Tenant", "Sluice-User"),
  });
  let shared = 0;
  const property = fc.asyncProperty(settings, crowds, async (setting, callers) => {
    const rig = rigOf(setting);
    cache.entries.clear();
    for (const [at, caller] of callers.entries()) {
      rig.respond = () =>
        new Response(String(at), { headers: setting.vary && { vary: setting.vary } });
      const headers = await headersOf(rig, caller);
      const { status, text } = await rig.send(`https://${caller.host}${caller.path}`, { headers });
      if (status !== 200) throw new Error(text);
      if (Number(text) === at) continue;
      shared++;
      if (!mayShare(setting, callers[Number(text)], caller)) return false;
    }
    return true;
  });
  const { counterexample, errorInstance } = await fc.check(property, { endOnFailure: true });
  return { counterexample, cause: errorInstance?.message, shared };
}

test.each(["user", "tenant", "all"])(
  "no two callers share an answer beyond per = %s",
  async (per) => {
    const { counterexample, shared } = await search([per]);
    expect(counterexample).toBeNull();
    expect(shared).toBeGreaterThan(50);
  },
);

test.each([
  ["user", "tenant"],
  ["tenant", "all"],
])("the search catches a cache that is meant per %s and shares per %s", async (meant, wider) => {
  const { cause } = await search([meant], () => wider);
  expect(cause).toBe("Property failed by returning false");
});
