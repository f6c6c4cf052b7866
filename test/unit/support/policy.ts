import { parsePolicy } from "../../../src/policy/load.ts";

export const SECRETS = { JWT_SECRET: "a-development-secret", KEY: 'hunter2 "quoted"' };

export const BASE_POLICY = `
[auth]
default_plan = "free"
jwt = { secret = "\${JWT_SECRET}", audience = "gateway" }

[upstreams.api]
url = "https://api.example.com"

[[routes]]
name = "api"
path = "/api/*"
upstream = "api"

[plans.free.limits]
`;

/** Parses the base policy, which ends inside the free plan's limits, with more TOML after it. */
export const parseWith = (toml) => parsePolicy(`${BASE_POLICY}${toml}\n`, SECRETS);
