import { readFileSync } from "node:fs";
import { parseAst } from "vitest/node";

export const readPackageFile = (file) => readFileSync(`node_modules/${file}`, "utf8");

/** Every type in some `.d.ts` files, by its name within its namespaces. */
function declarationsIn(files) {
  const declarations = new Map();
  const add = (statements, scope) => {
    for (const node of statements.map((it) => it.declaration ?? it)) {
      if (node.type === "TSModuleDeclaration") add(node.body.body, `${scope}${node.id.name}.`);
      else if (/Interface|TypeAlias|Class/.test(node.type))
        declarations.set(scope + node.id.name, { node, scope });
    }
  };
  for (const file of files) {
    const source = readPackageFile(file).replace(/^\s*\/\*\*[^]*?\*\//gm, "");
    add(parseAst(source, { lang: "dts" }).body, "");
  }
  return declarations;
}

const dottedName = (node) =>
  node.name ?? `${dottedName(node.left ?? node.object)}.${(node.right ?? node.property).name}`;

/**
 * The members that can be reached from the named types: each one's `name`, the member that it lies
 * `within` ("" at the top), the `literals` that it can be, and whether it `isOpen` to any JSON.
 * Members for which `isClosed` holds are listed, but not entered.
 */
export function sdkMembers(files, roots, isClosed) {
  const declarations = declarationsIn(files);
  const members = [];
  const visited = new Set();

  function visitNamed(written, scope, owner) {
    const name = written.replace(/^(?:\w+API|Shared)\./, "");
    const found = declarations.get(scope + name) ?? declarations.get(name);
    if (!found) return;
    const { node } = found;
    if (node.typeAnnotation) return visit(node.typeAnnotation, found.scope, owner);
    const visitKey = `${owner.name} ${found.scope}${node.id.name}`;
    if (visited.has(visitKey)) return;
    visited.add(visitKey);
    for (const base of node.extends ?? []) visitNamed(dottedName(base.expression), scope, owner);
    visitBody(node.body.body, found.scope, owner);
  }

  function visitBody(body, scope, owner) {
    for (const { type, key, typeAnnotation } of body) {
      if (type === "TSIndexSignature") owner.isOpen = true;
      if (!key || !typeAnnotation) continue;
      const member = { name: key.name ?? key.value, within: owner.name, literals: [] };
      members.push(member);
      if (!isClosed(member)) visit(typeAnnotation.typeAnnotation, scope, member);
    }
  }

  function visit(type, scope, owner) {
    const inner = type.types ?? type.typeArguments?.params ?? [type.elementType ?? []].flat();
    for (const each of inner) visit(each, scope, owner);
    if (type.type === "TSParenthesizedType") visit(type.typeAnnotation, scope, owner);
    if (type.type === "TSLiteralType") owner.literals.push(type.literal.value);
    if (type.type === "TSTypeLiteral") visitBody(type.members, scope, owner);
    if (type.type === "TSUnknownKeyword" || type.typeName?.name === "Record") owner.isOpen = true;
    if (type.typeName) visitNamed(dottedName(type.typeName), scope, owner);
  }

  for (const [root, within] of Object.entries(roots)) {
    if (!declarations.has(root)) throw new Error(`The SDK no longer declares ${root}`);
    visitNamed(root, "", { name: within, literals: [] });
  }
  return members;
}
