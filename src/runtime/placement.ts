// Cloudflare makes an object beside whoever first gets a stub of it, unless that call has a hint.
// Any call may be the first, so the hints go into the namespaces, where no caller can forget them.
import type { LocationHint } from "../lib/util/locations.ts";
import type { Policy } from "../policy/policy.ts";
import type { Env, Namespace, ObjectId, StubOptions } from "./env.ts";

type Locate = (name: string) => LocationHint | undefined;

/** An id that carries its hint, so that whoever caches the id has no pattern to match again. */
interface PlacedId {
  readonly id: ObjectId;
  readonly options: StubOptions | undefined;
}

function hinted(locationHint: LocationHint | undefined): StubOptions | undefined {
  return locationHint && { locationHint };
}

/** The same namespace, which gives each object's hint unless its caller has one. */
function placed<Stub>(namespace: Namespace<Stub>, locate: Locate): Namespace<Stub> {
  return {
    idFromName: (name): PlacedId => ({
      id: namespace.idFromName(name),
      options: hinted(locate(name)),
    }),
    get: (own: PlacedId, options) => namespace.get(own.id, options ?? own.options),
    getByName: (name, options) => namespace.getByName(name, options ?? hinted(locate(name))),
  };
}

/** The same bindings, in which a tenant's objects are made where `locate` says. */
export function withTenantsPlaced(env: Env, locate: Locate): Env {
  const { TENANT, JOBS } = env;
  return { ...env, TENANT: placed(TENANT, locate), ...(JOBS && { JOBS: placed(JOBS, locate) }) };
}

/** The bindings with the policy's locations. For a policy that has none, they are `env` itself. */
export function withLocations(env: Env, { locationOf, upstreams }: Policy): Env {
  const bindings = locationOf ? withTenantsPlaced(env, locationOf) : env;
  if (![...upstreams.values()].some(({ capacity, location }) => capacity && location))
    return bindings;
  return { ...bindings, UPSTREAM: placed(env.UPSTREAM, (name) => upstreams.get(name)?.location) };
}
