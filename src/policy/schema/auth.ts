import * as z from "zod/mini";
import { MANAGE_SCOPE } from "../../lib/util/names.ts";
import * as field from "../fields.ts";
import { rule } from "./shared.ts";

const claim = z.lazy(() => field.oneOrMany(field.text));
export const jwt = z.lazy(() =>
  z
    .strictObject({
      secret: z.optional(field.text),
      jwks: z.optional(field.httpUrl),
      issuer: z.optional(field.text),
      audience: z.union([field.oneOrMany(field.text), z.literal(false)], {
        error: "must name the audience of your tokens, or be false if they have none",
      }),
      scopes: z.optional(
        field.oneOrMany(z.string().check(z.regex(/^[!#-[\]-~]+$/, "is not one OAuth scope"))),
      ),
      manager: z._default(field.text, MANAGE_SCOPE),
      claims: z.prefault(
        z.strictObject({
          tenant: z.prefault(claim, "tenant_id"),
          user: z.prefault(claim, "sub"),
          team: z.prefault(claim, "team"),
          plan: z.prefault(claim, "plan"),
        }),
        {},
      ),
    })
    .check(
      z.refine(
        (it) => (it.secret === undefined) !== (it.jwks === undefined),
        rule("needs one way to check tokens; set either secret or jwks"),
      ),
      z.refine(
        (it) => it.jwks === undefined || it.issuer !== undefined,
        rule("is missing; with jwks, name the issuer whose tokens count", "issuer"),
      ),
    ),
);

const requestSource = z.lazy(() => field.source(["header", "cookie", "query"]));
export const auth = z.lazy(() =>
  z.strictObject({
    default_plan: z.optional(field.name),
    anonymous: z.optional(field.name),
    anonymous_key: z._default(
      z.union([z.enum(["ip", "shared"]), field.oneOrMany(requestSource)], {
        error:
          'must be "ip", "shared", or a source such as "header:NAME", "cookie:NAME", "query:NAME"',
      }),
      "ip",
    ),
    from: z.prefault(field.oneOrMany(requestSource), [
      "header:authorization",
      "header:x-api-key",
      "header:api-key",
      "header:x-goog-api-key",
    ]),
    jwt: z.optional(jwt),
  }),
);
