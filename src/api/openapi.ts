import { createRoute, OpenAPIHono, type RouteConfig } from "@hono/zod-openapi";
import * as z from "zod";
import { OWN_PREFIX, type Contract, type Endpoint } from "./endpoint.ts";

const problem = z.looseObject({
  type: z.string(),
  title: z.string(),
  status: z.int(),
  detail: z.string(),
  code: z.string(),
  request_id: z.string(),
  retry_after_ms: z.int().optional(),
  "violated-policies": z.array(z.string()).optional(),
});

type Reply = RouteConfig["responses"][string];

function replyOf(forms: Contract["replies"][number]): Reply {
  const media = [forms]
    .flat()
    .map((form) =>
      typeof form === "string"
        ? [form, { schema: z.string() }]
        : ["application/json", { schema: form }],
    );
  return {
    description: "Success",
    content:
      media.length > 0
        ? (Object.fromEntries(media) as Record<string, { schema: z.ZodType }>)
        : undefined,
  };
}

function routeOf({ method, path, summary, access, query, body, replies }: Endpoint): RouteConfig {
  const names = [...path.matchAll(/\{(\w+)\}/g)].map(([, name = ""]) => name);
  return createRoute({
    method: method.toLowerCase() as Lowercase<typeof method>,
    path: OWN_PREFIX + path,
    summary,
    "x-access": access,
    security: access === "anyone" ? [] : [{ [access === "operator" ? "operator" : "tenant"]: [] }],
    request: {
      params: z.object(Object.fromEntries(names.map((name) => [name, z.string()]))),
      query,
      body: body && { content: { "application/json": { schema: body } } },
    },
    responses: {
      ...Object.fromEntries(
        Object.entries(replies).map(([status, forms]) => [status, replyOf(forms)]),
      ),
      default: {
        description: "A refusal",
        content: { "application/problem+json": { schema: problem } },
      },
    },
  });
}

export function openApiDocument(endpoints: readonly Endpoint[]): object {
  const app = new OpenAPIHono();
  const { openAPIRegistry: registry } = app;
  const bearer = (description: string): { type: "http"; scheme: string; description: string } => ({
    type: "http",
    scheme: "bearer",
    description,
  });
  registry.registerComponent("securitySchemes", "tenant", bearer("A JWT or a Sluicegate key"));
  registry.registerComponent("securitySchemes", "operator", bearer("The secret ADMIN_TOKEN"));
  for (const endpoint of endpoints) registry.registerPath(routeOf(endpoint));
  return app.getOpenAPI31Document({
    openapi: "3.1.0",
    info: { title: "Sluicegate", version: "1" },
  });
}
