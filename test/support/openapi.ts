import addFormats from "ajv-formats";
import { Ajv2020 } from "ajv/dist/2020.js";
import { expect } from "vitest";

export const OWN = "/_sluice";

/** The OpenAPI document that a gateway serves: its operations, and a check of answers against them. */
export async function readContract(gateway) {
  const document = await (await gateway.fetch(`${OWN}/openapi.json`)).json();
  const ajv = addFormats(new Ajv2020({ strict: false, allErrors: true }));
  const operations = Object.entries(document.paths).flatMap(([written, item]) =>
    Object.entries(item).map(([verb, operation]) => {
      const [method, path] = [verb.toUpperCase(), written.replace(OWN, "")];
      const pattern = new RegExp(`^${path.replaceAll(/\{\w+\}/g, "[^/]+")}$`);
      return { ...operation, method, path, pattern, route: `${method} ${path}` };
    }),
  );

  const validators = new Map();
  function validatorOf(schema) {
    if (!validators.has(schema)) {
      validators.set(schema, ajv.compile({ ...schema, components: document.components }));
    }
    return validators.get(schema);
  }

  function expectValid(schema, value, label) {
    const validate = validatorOf(schema);
    validate(value);
    expect(validate.errors, `${label}: ${JSON.stringify(value)}`).toBeNull();
  }

  /** Fails unless the document allows this answer to this request, and the body that was accepted. */
  function expectDocumented({ method, path, body: sent }, { status, headers, body }) {
    const plain = path.split("?")[0].replace(/^(\/admin\/tenants\/[^/]+)\/v1\//, "$1/");
    const label = `${method} ${path} answered ${status}`;
    const operation = operations.find((it) => it.method === method && it.pattern.test(plain));
    expect(operation, `${label}, and is not in the document`).toBeDefined();

    const { responses, requestBody } = operation;
    const errors = status >= 400 ? (responses[`${status}`[0] + "XX"] ?? responses.default) : null;
    const reply = responses[status] ?? errors;
    expect(reply, `${label}, which the document does not list`).toBeTruthy();
    if (status < 300 && requestBody) {
      expectValid(requestBody.content["application/json"].schema, sent ?? {}, `${label} to a body`);
    }
    if (!reply.content) return expect(body, label).toBe("");

    const type = headers["content-type"].split(";")[0];
    const media = reply.content[type] ?? reply.content["*/*"];
    expect(media, `${label} as ${type}, which the document does not list`).toBeDefined();
    if (type.endsWith("json")) expectValid(media.schema, body, label);
  }

  return { document, operations, validatorOf, expectDocumented };
}
