import * as z from "zod";
import { MANAGE_SCOPE } from "../../lib/util/names.ts";
import * as field from "../fields.ts";
import { rule } from "./shared.ts";

const claim = field.oneOrMany(field.text);
export const jwt = z
  .strictObject({
    secret: field.text.optional(),
    jwks: field.httpUrl.optional(),
    issuer: field.text.optional(),
    audience: z.union([field.oneOrMany(field.text), z.literal(false)], {
      error: "must name the audience of your tokens, or be false if they have none",
    }),
    scopes: field.oneOrMany(z.string().regex(/^[!#-[\]-~]+$/, "is not one OAuth scope")).optional(),
    manager: field.text.default(MANAGE_SCOPE),
    claims: z
      .strictObject({
        tenant: claim.prefault("tenant_id"),
        user: claim.prefault("sub"),
        plan: claim.prefault("plan"),
      })
      .prefault({}),
  })
  .refine(
    (it) => (it.secret === undefined) !== (it.jwks === undefined),
    rule("needs one way to check tokens; set either secret or jwks"),
  )
  .refine(
    (it) => it.jwks === undefined || it.issuer !== undefined,
    rule("is missing; with jwks, name the issuer whose tokens count", "issuer"),
  );

const requestSource = field.source(["header", "cookie", "query"]);
export const auth = z.strictObject({
  default_plan: field.name.optional(),
  anonymous: field.name.optional(),
  anonymous_key: z
    .union([z.enum(["ip", "shared"]), field.oneOrMany(requestSource)], {
      error:
        'must be "ip", "shared", or a source such as "header:NAME", "cookie:NAME", "query:NAME"',
    })
    .default("ip"),
  from: field
    .oneOrMany(requestSource)
    .prefault([
      "header:authorization",
      "header:x-api-key",
      "header:api-key",
      "header:x-goog-api-key",
    ]),
  jwt: jwt.optional(),
});
